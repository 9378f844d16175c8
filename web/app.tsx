import type { JSX } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { MeshError, messageOf } from "../daemon/base/errors.js";
import { connection, type ConnectionState } from "./api/connection.js";
import { useQuery } from "./api/hooks.js";
import { Command } from "./components/copy.js";
import { Logo } from "./components/logo.js";
import { Banner, Toast } from "./components/notifications.js";
import { Missing } from "./components/screen.js";
import { Failure, Loaded, Loading } from "./components/states.js";
import { FleetContext } from "./fleet.js";
import { currentUrl } from "./router.js";
import { ActivityScreen } from "./screens/activity/activity.js";
import { ConnectScreen } from "./screens/connect/connect.js";
import { FilesScreen } from "./screens/files/files.js";
import { Uploads } from "./screens/files/uploads.js";
import { JobScreen } from "./screens/jobs/job.js";
import { JobsScreen } from "./screens/jobs/jobs.js";
import { MachineScreen } from "./screens/machines/machine.js";
import { MachinesScreen } from "./screens/machines/machines.js";
import { TerminalScreen } from "./screens/terminals/terminal.js";
import { TerminalsScreen } from "./screens/terminals/terminals.js";
import { useStore } from "./store.js";

const SECTIONS = ["Machines", "Connect", "Terminals", "Jobs", "Files", "Activity"];
/** The daemon answers this from memory. */
const FLEET_POLL_MS = 800;

export function App(): JSX.Element {
  const state = useStore(connection);
  return state.name === "live" ? <Console /> : <Disconnected state={state} />;
}

function Console(): JSX.Element {
  const url = useStore(currentUrl);
  const fleet = useQuery("GET /v1/machines", {}, { everyMs: FLEET_POLL_MS });
  const parts = url.pathname.split("/").filter(Boolean);
  return (
    <>
      <header class="top">
        <a class="skip button" href="#main">
          Skip to the content
        </a>
        <div class="column">
          <p class="brand">
            <Logo size={24} />
            <strong>mesh</strong>
            <span class="muted">{fleet.data?.machines.find(({ isLocal }) => isLocal)?.name}</span>
          </p>
          <nav aria-label="Screens">
            {SECTIONS.map((name) => (
              <a key={name} href={`/${name.toLowerCase()}`} aria-current={name.toLowerCase() === parts[0] && "page"}>
                {name}
              </a>
            ))}
          </nav>
        </div>
      </header>
      <main id="main" class="column">
        <Banner />
        <Loaded answer={fleet}>
          {(data) => (
            <FleetContext.Provider value={data}>
              <Routed key={url.pathname} parts={parts} query={url.searchParams} />
            </FleetContext.Provider>
          )}
        </Loaded>
      </main>
      <div class="corner">
        <Toast />
        <Uploads />
      </div>
    </>
  );
}

function Routed({ parts, query }: { parts: string[]; query: URLSearchParams }): JSX.Element {
  const [section, first, second] = parts;
  const [fault] = useErrorBoundary() as [unknown, unknown];
  if (fault) {
    const message = `This screen could not be drawn: ${messageOf(fault)}`;
    return <Failure error={new MeshError("internal", message, { suggestion: "Reload the page." })} />;
  }
  switch (section) {
    case "machines":
      return first ? <MachineScreen reference={first} /> : <MachinesScreen query={query} />;
    case "connect":
      return <ConnectScreen />;
    case "terminals":
      return first ? <TerminalScreen id={first} query={query} /> : <TerminalsScreen />;
    case "jobs":
      return first && second ? <JobScreen reference={first} job={second} /> : <JobsScreen query={query} />;
    case "files":
      return <FilesScreen reference={first ?? "local"} query={query} />;
    case "activity":
      return <ActivityScreen query={query} />;
    default:
      return <Missing what="page" />;
  }
}

function Disconnected({ state }: { state: ConnectionState }): JSX.Element {
  if (state.name === "connecting") return <Loading />;
  const isSignedOut = state.name === "signedOut";
  return (
    <main class="disconnected">
      <Logo size={40} />
      <div role="alert">
        <h1>{isSignedOut ? "Sign in with a new link" : "mesh has stopped"}</h1>
        <p class="muted">
          {isSignedOut
            ? `${state.error.message} ${state.error.suggestion}`
            : `The daemon on this machine ${state.name === "lost" ? "does not answer" : "was stopped"}. ` +
              "Terminals and jobs keep running. To start it and open this page again, run:"}
        </p>
      </div>
      <Command text="mesh ui" />
    </main>
  );
}
