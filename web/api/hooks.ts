import { useEffect, useState } from "preact/hooks";
import { MeshError } from "../../daemon/base/errors.js";
import { call, type InputAt, type OutputAt, type Route } from "./connection.js";
import { poll, POLL_MS, refreshAll, type Answer } from "./polling.js";

/** Answers from many machines are drawn together. */
const BATCH_MS = 150;

/** An effect whose work ends through a signal. */
export function useTask(task: (signal: AbortSignal) => unknown, inputs: unknown[]): void {
  useEffect(() => {
    const controller = new AbortController();
    void task(controller.signal);
    return () => controller.abort();
  }, inputs);
}

interface QueryOptions {
  machine?: string;
  /** Without it, the call is made once. */
  everyMs?: number;
  isPaused?: boolean;
  /** When it changes, the call is made again. The last answer stays until then. */
  revision?: unknown;
}

export function useQuery<R extends Route>(
  route: R,
  input: InputAt<R>,
  { machine, everyMs, isPaused, revision }: QueryOptions = {},
): Answer<OutputAt<R>> {
  const key = JSON.stringify([route, input, machine]);
  const [latest, setLatest] = useState<{ key: string; answer: Answer<OutputAt<R>> }>();
  useTask(
    (signal) => {
      const ask = (): Promise<OutputAt<R>> => call(route, input, { machine, signal });
      if (!isPaused) void poll(ask, everyMs, signal, (answer) => setLatest({ key, answer }));
    },
    [key, everyMs, isPaused, revision],
  );
  return latest?.key === key ? latest.answer : {};
}

export type Answers<Data> = Record<string, Answer<Data> | undefined>;

/** Polls each machine by itself, so that a slow one holds up no other. */
export function useQueryOnEach<R extends Route>(route: R, input: InputAt<R>, machines: string[]): Answers<OutputAt<R>> {
  const [answers, setAnswers] = useState<Answers<OutputAt<R>>>({});
  useTask(
    (signal) => {
      let batch: Answers<OutputAt<R>> = {};
      const flush = (): void => {
        const arrived = batch;
        batch = {};
        if (!signal.aborted) setAnswers((earlier) => ({ ...earlier, ...arrived }));
      };
      for (const machine of machines) {
        const ask = (): Promise<OutputAt<R>> => call(route, input, { machine, signal });
        void poll(ask, POLL_MS, signal, (answer) => {
          if (Object.keys(batch).length === 0) setTimeout(flush, BATCH_MS);
          batch[machine] = answer;
        });
      }
    },
    [JSON.stringify([route, input, machines])],
  );
  return answers;
}

export interface Action {
  run: (work: () => Promise<unknown>) => void;
  isBusy: boolean;
  error: MeshError | undefined;
}

/** Something that a person asked for. A second click while it runs does nothing. */
export function useAction(onError?: (error: MeshError) => void): Action {
  const [state, setState] = useState<{ isBusy: boolean; error?: MeshError }>({ isBusy: false });
  async function perform(work: () => Promise<unknown>): Promise<void> {
    setState({ isBusy: true });
    try {
      await work();
      setState({ isBusy: false });
    } catch (failure) {
      const error = MeshError.from(failure);
      setState({ isBusy: false, error });
      onError?.(error);
    }
    refreshAll();
  }
  const run: Action["run"] = (work) => {
    if (!state.isBusy) void perform(work);
  };
  return { run, isBusy: state.isBusy, error: state.error };
}
