import { ask, isStale, messageOf, redraw, state } from "./state.js";

/** @import {Given} from "./types.js" */

const RETRY_AFTER_MS = 5000;

/**
 * Something that a part of the page asks the server, one request at a time, and again when its answer may be old.
 * @template Answer
 */
export class Question {
  /** @type {Answer | null} */
  answer = null;
  /** Why there is no answer. */
  error = "";
  /** Whether `answer` is for other arguments than are now wanted. */
  isBehind = false;
  #name;
  #lifetime;
  #isAsking = false;
  #answered = { account: "", given: "", version: "", at: 0 };

  /**
   * @param {string} name
   * @param {number} lifetime Of an answer, in milliseconds.
   */
  constructor(name, lifetime) {
    this.#name = name;
    this.#lifetime = lifetime;
  }

  /**
   * Call it whenever the part is drawn. It asks if it must, and then has the page drawn again.
   * @param {Given} given
   * @param {string} version Of all else that the answer rests on.
   */
  want(given, version) {
    const wanted = { account: state.account, given: JSON.stringify(given), version, at: performance.now() };
    const answered = this.#answered;
    if (wanted.account !== answered.account) this.answer = null;
    this.isBehind = wanted.given !== answered.given || wanted.account !== answered.account;
    // Asking would start a stack that has been stopped, so a page that is cut off asks only what its user changes.
    const isLive = !state.trouble && state.overview !== null && !isStale(state.overview);
    const isOld =
      version !== answered.version || wanted.at - answered.at > (this.error ? RETRY_AFTER_MS : this.#lifetime);
    if (!this.#isAsking && (this.isBehind || (isOld && isLive))) this.#ask(given, wanted);
  }

  /**
   * @param {Given} given
   * @param {{account: string, given: string, version: string, at: number}} wanted
   */
  async #ask(given, wanted) {
    this.#isAsking = true;
    try {
      this.answer = await ask(this.#name, given);
      this.error = "";
    } catch (error) {
      this.answer = null;
      this.error = messageOf(error);
    }
    this.#answered = { ...wanted, at: performance.now() };
    this.#isAsking = false;
    redraw();
  }
}
