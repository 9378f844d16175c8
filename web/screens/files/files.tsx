import type { JSX } from "preact";
import { machineOptions, SelectField, TextField, textOf } from "../../components/fields.js";
import { Missing, Screen } from "../../components/screen.js";
import { Unreachable } from "../../components/states.js";
import { shortId, useFleet, useMachine } from "../../fleet.js";
import { href, navigate } from "../../router.js";
import { Folder } from "./folder.js";
import { folderUrl } from "./paths.js";
import { Preview } from "./preview.js";

export function FilesScreen({ reference, query }: { reference: string; query: URLSearchParams }): JSX.Element {
  const { machines } = useFleet();
  const machine = useMachine(reference);
  if (!machine) return <Missing what="machine" />;
  const file = query.get("file");
  const path = file ?? query.get("path") ?? "~";
  return (
    <Screen title="Files">
      <form
        class="filters"
        onSubmit={(event) => {
          event.preventDefault();
          navigate(folderUrl(machine, textOf(new FormData(event.currentTarget), "path")));
        }}
      >
        <SelectField
          label="Machine"
          options={machineOptions(machines)}
          value={shortId(machine)}
          onChange={(id) => navigate(href(["files", id]))}
        />
        <div class="grows" key={path}>
          <TextField label="Path" name="path" defaultValue={path} />
        </div>
        <button>Go</button>
      </form>
      {!machine.reachable ? (
        <Unreachable machine={machine} />
      ) : file ? (
        <Preview key={path} machine={machine} path={path} />
      ) : (
        <Folder key={path} machine={machine} path={path} />
      )}
    </Screen>
  );
}
