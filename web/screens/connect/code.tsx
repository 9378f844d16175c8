import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { DEFAULT_CAPABILITIES } from "../../../daemon/base/capabilities.js";
import { GRANT_MAX_SEC } from "../../../daemon/base/limits.js";
import { formatDuration } from "../../../daemon/base/text.js";
import { call, type InputAt } from "../../api/connection.js";
import { CapabilityPicker, isWholeAccount, listCapabilities } from "../../components/capabilities.js";
import { DialogButton, type Closable } from "../../components/dialog.js";
import { Choice, NumberField, SelectField, TextField, textOf } from "../../components/fields.js";
import { Warning } from "../../components/states.js";
import { ExpiryField, IssueDialog, type Issued } from "./issue.js";

const WHOLE_ACCOUNT =
  "That is full control of your account here: they can run any command, and read or change any file.";
const SCOPES = { machine: "This machine", folder: "One folder", port: "One port" };
type Scope = keyof typeof SCOPES;

export function CodeButton(): JSX.Element {
  return (
    <DialogButton label="Make a code" class="primary">
      {(onClose) => <CodeDialog onClose={onClose} />}
    </DialogButton>
  );
}

async function issueCode(request: InputAt<"POST /v1/codes">): Promise<Issued> {
  const { id, code, capabilities, idleSec, maxSec, exposes, ...bounds } = await call("POST /v1/codes", request);
  const instructions =
    `Send this to someone you trust. It works once, and grants: ${listCapabilities(capabilities, bounds)}. ` +
    `Their access ends after ${formatDuration(maxSec * 1000)}, or ${formatDuration(idleSec * 1000)} unused.`;
  const reach = exposes.length > 0 ? ` From here they could also drive ${exposes.join(", ")}.` : "";
  const warning = isWholeAccount(capabilities, bounds) ? WHOLE_ACCOUNT + reach : undefined;
  return { id, code, command: "mesh trust", instructions, warning };
}

function CodeDialog({ onClose }: Closable): JSX.Element {
  const [scope, setScope] = useState<Scope>("machine");
  const [allow, setAllow] = useState([...DEFAULT_CAPABILITIES]);
  const [readOnly, setReadOnly] = useState(true);

  function issue(form: FormData): Promise<Issued> {
    const terms = {
      machine: { allow },
      folder: { folder: textOf(form, "folder").trim(), readOnly },
      port: { port: Number(form.get("port")) },
    };
    return issueCode({ ...terms[scope], ttlSec: Number(form.get("ttlSec")), maxSec: Number(form.get("maxSec")) });
  }

  return (
    <IssueDialog noun="code" title="Let a friend in" issue={issue} onClose={onClose}>
      <fieldset class="inline">
        <legend>Give them</legend>
        {(Object.keys(SCOPES) as Scope[]).map((one) => (
          <Choice key={one} group="scope" label={SCOPES[one]} checked={scope === one} onChange={() => setScope(one)} />
        ))}
      </fieldset>
      {scope === "machine" && (
        <>
          <CapabilityPicker legend="They may" value={allow} onChange={setAllow} />
          {isWholeAccount(allow) && <Warning>{WHOLE_ACCOUNT}</Warning>}
        </>
      )}
      {scope === "folder" && (
        <>
          <TextField
            label="Folder"
            name="folder"
            placeholder="~/shared"
            hint="They get its files, and no shell."
            required
          />
          <Choice label="Read-only" checked={readOnly} onChange={setReadOnly} />
          {!readOnly && <Warning>Check what they wrote before you run it: git and make run files there.</Warning>}
        </>
      )}
      {scope === "port" && (
        <NumberField label="Port" name="port" hint="They can do whatever its server lets a local client do." />
      )}
      <div class="columns">
        <ExpiryField />
        <SelectField
          label="Access lasts at most"
          name="maxSec"
          options={[
            [GRANT_MAX_SEC, "1 day"],
            [4 * 3600, "4 hours"],
            [3600, "1 hour"],
            [15 * 60, "15 minutes"],
          ]}
        />
      </div>
    </IssueDialog>
  );
}
