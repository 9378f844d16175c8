import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { DEFAULT_CAPABILITIES } from "../../../daemon/base/capabilities.js";
import { GRANT_MAX_SEC } from "../../../daemon/base/limits.js";
import { formatDuration } from "../../../daemon/base/text.js";
import { call } from "../../api/connection.js";
import { CapabilityPicker, isWholeAccount, listCapabilities } from "../../components/capabilities.js";
import { DialogButton, type Closable } from "../../components/dialog.js";
import { SelectField } from "../../components/fields.js";
import { Warning } from "../../components/states.js";
import { ExpiryField, IssueDialog, type Issued } from "./issue.js";

const WHOLE_ACCOUNT =
  "That is full control of your account here: they can run any command, and read or change any file.";

export function CodeButton(): JSX.Element {
  return (
    <DialogButton label="Make a code" class="primary">
      {(onClose) => <CodeDialog onClose={onClose} />}
    </DialogButton>
  );
}

function CodeDialog({ onClose }: Closable): JSX.Element {
  const [allow, setAllow] = useState([...DEFAULT_CAPABILITIES]);

  async function issue(form: FormData): Promise<Issued> {
    const times = { ttlSec: Number(form.get("ttlSec")), maxSec: Number(form.get("maxSec")) };
    const { id, code, capabilities, idleSec, maxSec, exposes } = await call("POST /v1/codes", { allow, ...times });
    const instructions =
      `Send this to someone you trust. It works once, and grants: ${listCapabilities(capabilities)}. ` +
      `Their access ends after ${formatDuration(maxSec * 1000)}, or ${formatDuration(idleSec * 1000)} unused.`;
    const reach = exposes.length > 0 ? ` From here they could also drive ${exposes.join(", ")}.` : "";
    const warning = isWholeAccount(capabilities) ? WHOLE_ACCOUNT + reach : undefined;
    return { id, code, command: "mesh trust", instructions, warning };
  }

  return (
    <IssueDialog noun="code" title="Let a friend in" issue={issue} onClose={onClose}>
      <CapabilityPicker legend="On this machine, they may" value={allow} onChange={setAllow} />
      {isWholeAccount(allow) && <Warning>{WHOLE_ACCOUNT}</Warning>}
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
