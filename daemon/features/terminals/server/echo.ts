/** Tells a program's answer from the echo of what was typed, so that a wait matches only the answer. */

export interface Answer {
  text: string;
  /** Some typed lines have not been echoed yet, so a prompt in the text may be about to get one. */
  isEchoDue: boolean;
}

/** `output` is the text view of what followed `typed`, and `hasPrompt` whether its first line was already begun. */
export function answerTo(typed: string, output: string, hasPrompt: boolean): Answer {
  const due = typed
    .split(/\r\n?|\n/)
    .slice(0, -1)
    .map((line) => line.trim());
  const [expected] = due;
  const [first = "", ...rest] = output.split("\n");
  if (expected === undefined) return { text: output, isEchoDue: false };
  if (rest.length === 0 && expected.startsWith(first.trim())) return { text: "", isEchoDue: true };
  // A line editor may draw the old prompt again, and suggestions after the input.
  const isEchoed = hasPrompt ? first.includes(expected) : first.trim() === expected;
  if (!isEchoed) return { text: output, isEchoDue: false };

  let echoed = 1;
  let followsEcho = true;
  const answer = rest.filter((line) => {
    const next = due[echoed];
    followsEcho = next === "" ? followsEcho : next !== undefined && line.trimEnd().endsWith(next);
    if (followsEcho) echoed++;
    return !followsEcho;
  });
  return { text: answer.map((line) => `\n${line}`).join(""), isEchoDue: echoed < due.length };
}
