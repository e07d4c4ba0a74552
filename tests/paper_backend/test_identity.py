import shutil

import httpx
import pytest

from backends.platform import PREFIX
from tests.harness.platform import TOKEN, Platform


async def account_served_from(folder, **options):
    paper = Platform(folder, **options)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(paper), base_url=paper.url) as http:
        response = await http.get(f"{PREFIX}/account", headers={"Authorization": f"Bearer {TOKEN}"})
    paper.db.close()
    return response.raise_for_status().json()


async def backend_id_of(folder):
    return (await account_served_from(folder)).get("backend_id")


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


async def test_the_paper_backend_says_that_it_has_no_rate_limit(home):
    assert (await account_served_from(home)).get("rate_limit") == 0


async def test_one_database_has_one_backend_id_after_a_restart_and_by_another_path(home, tmp_path):
    first = await backend_id_of(home)
    (tmp_path / "link").symlink_to(home)
    assert await backend_id_of(tmp_path / "link") == first


async def test_a_copy_of_a_home_has_another_backend_id(home, tmp_path):
    first = await backend_id_of(home)
    shutil.copytree(home, tmp_path / "copy")
    assert await backend_id_of(tmp_path / "copy") != first


async def test_a_backup_that_is_restored_to_the_same_place_has_another_backend_id(home, tmp_path):
    first = await backend_id_of(home)
    shutil.copy2(home / "platform.db", tmp_path / "backup.db")
    (home / "platform.db").unlink()
    shutil.copy2(tmp_path / "backup.db", home / "platform.db")
    assert await backend_id_of(home) != first


async def test_the_harness_can_stand_for_a_platform_without_the_optional_fields(home):
    account = await account_served_from(home, without=("backend_id", "rate_limit"))
    assert account.keys() & {"backend_id", "rate_limit", "balance"} == {"balance"}
