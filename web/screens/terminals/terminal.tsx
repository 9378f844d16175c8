import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import type { Terminal } from "../../../daemon/features/terminals/api.js";
import { useQuery, useTask } from "../../api/hooks.js";
import { POLL_MS, refreshAll } from "../../api/polling.js";
import { Status } from "../../components/display.js";
import { Missing, Screen } from "../../components/screen.js";
import { Failure, Loading, Unreachable } from "../../components/states.js";
import { useMachine } from "../../fleet.js";
import { setQuery } from "../../router.js";
import { Attachment, type AttachmentState } from "../../terminal/attachment.js";
import type { Emulator } from "../../terminal/emulator.js";
import { TerminalView } from "../../terminal/view.js";
import { CloseButton, titleOf } from "./close.js";
import { ClosedTerminal } from "./closed.js";
import { unseen } from "./open.js";

const SCROLLBACK_LINES = 10_000;

export function TerminalScreen({ id, query }: { id: string; query: URLSearchParams }): JSX.Element {
  const machine = useMachine(id.split("-")[0]);
  const answer = useQuery("GET /v1/terminals", {}, { machine: machine?.id, everyMs: POLL_MS, isPaused: !machine });
  const listed = answer.data?.sessions.find((terminal) => terminal.id === id);
  // What is on the screen stays there when someone else closes the terminal.
  const lastListed = useRef(listed);
  lastListed.current = listed ?? lastListed.current;

  if (!machine) return <Missing what="terminal" />;
  if (lastListed.current) {
    const isWatching = query.get("mode") !== "type";
    return <Viewer key={isWatching} machine={machine} terminal={lastListed.current} isWatching={isWatching} />;
  }
  if (answer.data) return <ClosedTerminal machine={machine} id={id} />;
  return (
    <Screen title={`Terminal on ${machine.name}`} parent="Terminals">
      {!machine.reachable ? (
        <Unreachable machine={machine} />
      ) : answer.error ? (
        <Failure error={answer.error} />
      ) : (
        <Loading />
      )}
    </Screen>
  );
}

interface ViewerProps {
  machine: Machine;
  terminal: Terminal;
  isWatching: boolean;
}

function Viewer({ machine, terminal, isWatching }: ViewerProps): JSX.Element {
  const { id, cols, rows, kind, openedBy } = terminal;
  const [emulator, setEmulator] = useState<Emulator>();
  const [state, setState] = useState<AttachmentState>({ name: "connecting" });
  const attachment = useRef<Attachment | undefined>(undefined);

  // A watcher leaves the size alone, and shows the screen as its user has it.
  useEffect(() => {
    if (!emulator || !isWatching) return;
    emulator.terminal.resize(cols, rows);
    emulator.shrink();
    attachment.current?.repaint();
  }, [emulator, cols, rows]);

  useTask(
    async (signal) => {
      if (!emulator) return;
      const target = { machine: machine.id, terminal: id, isWatching, isNew: unseen.delete(id) };
      attachment.current = new Attachment(emulator.terminal, target, setState);
      if (!isWatching) emulator.terminal.focus();
      await attachment.current.run(signal);
      refreshAll();
    },
    [emulator],
  );

  const hasEnded = state.name === "exited" || state.name === "failed";
  const actions = (
    <>
      {!hasEnded && (
        <button onClick={() => setQuery({ mode: isWatching ? "type" : undefined })}>
          {isWatching ? "Type" : "Only watch"}
        </button>
      )}
      <CloseButton machine={machine} terminal={terminal} />
    </>
  );
  const summary = (
    <>
      <span role="status">
        <State state={state} isWatching={isWatching} />
      </span>
      <span>Opened by {printable(kind === "agent" ? `an agent on ${openedBy}` : openedBy)}</span>
    </>
  );
  const title = `${titleOf(terminal)} on ${machine.name}`;
  return (
    <div class="fills">
      <Screen title={title} parent="Terminals" summary={summary} actions={actions}>
        {state.name === "failed" && <Failure error={state.error} />}
        <TerminalView
          label={isWatching ? title : `${title}. Control and comma leaves the terminal.`}
          options={{ disableStdin: isWatching, scrollback: SCROLLBACK_LINES }}
          layout={isWatching ? "fixed" : "fitted"}
          onReady={setEmulator}
        >
          {isWatching ? (
            "You are only watching. Your keys and your window's size do not reach it."
          ) : (
            <span>
              <kbd>Ctrl</kbd> <kbd>,</kbd> moves the focus out. The terminal keeps running when you leave.
            </span>
          )}
        </TerminalView>
      </Screen>
    </div>
  );
}

function State({ state, isWatching }: { state: AttachmentState; isWatching: boolean }): JSX.Element {
  switch (state.name) {
    case "connecting":
      return <Status tone="idle">Connecting…</Status>;
    case "live":
      return <Status tone="good">{isWatching ? "Watching" : "Connected"}</Status>;
    case "reconnecting":
      return <Status tone="warn">Reconnecting… {!isWatching && "What you type is kept."}</Status>;
    case "exited":
      return <Status tone="idle">Exited with {state.exitCode}</Status>;
    case "failed":
      return <Status tone="bad">Disconnected</Status>;
  }
}
