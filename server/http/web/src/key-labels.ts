// Displays the names of keys and gamepad inputs.

import { type Child, h } from "./dom";

const ARROW_SYMBOLS: Record<string, string> = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
};

/** Lists gamepad inputs only if `inputs` has no keyboard key. */
export function createKeyLabels(inputs: string[]): Child[] {
  const keyboardInputs = inputs.filter((input) => !/^(axis|button)/.test(input));
  return (keyboardInputs.length > 0 ? keyboardInputs : inputs).flatMap((input) => [
    h("kbd", {}, ARROW_SYMBOLS[input] ?? input.replace(/^(Key|Digit)/, "")),
    " ",
  ]);
}
