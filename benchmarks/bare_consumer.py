"""Bare nats-py, which acknowledges each message of a push consumer and does nothing else."""

import asyncio
import os

import nats
import uvloop


async def acknowledge(message):
    await message.ack()


async def main():
    connection = await nats.connect(os.environ["NATS_URL"])
    await connection.subscribe("bare.deliveries", "bare", acknowledge)
    await connection.flush()
    print("ready", flush=True)
    await asyncio.Event().wait()


uvloop.run(main())
