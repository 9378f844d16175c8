/** Windows' counterparts of a folder's owner and of mode 0700. */
import { toNamespacedPath } from "node:path";
import * as api from "./api.js";

const FILE_OBJECT = 1;
const Part = { owner: 0x1, accessList: 0x4, protectedAccessList: 0x8000_0000 } as const;
const SDDL_REVISION = 1;
const TOKEN_USER = 1;
/** SYSTEM and Administrators, who can take any file. What an elevated process makes belongs to the latter. */
const PRIVILEGED = ["S-1-5-18", "S-1-5-32-544"];

/** The owner's SID, unless it is this user or a privileged account. A disk with no access lists gives Everyone. */
export function foreignOwner(folder: string): string | undefined {
  const { owner } = securityOf(folder);
  return [ownSid(), ...PRIVILEGED].includes(owner) ? undefined : owner;
}

/** Closes the folder, and all in it, to other users, whatever the folder above it allows. */
export function makePrivate(folder: string): void {
  const entries = [ownSid(), ...PRIVILEGED].map((sid) => `(A;OICI;FA;;;${sid})`).join("");
  const wanted = api.resultOf("Making an access list", (result) =>
    api.ParseSecurityDescriptor(`D:P${entries}`, SDDL_REVISION, result, null),
  );
  try {
    // Setting it rewrites every file in the folder.
    if (accessListOf(wanted) === securityOf(folder).accessList) return;
    const flag = Buffer.alloc(4);
    const list = api.resultOf("Making an access list", (out) => api.GetSecurityDescriptorDacl(wanted, flag, out, flag));
    const parts = Part.accessList + Part.protectedAccessList;
    const code = api.SetNamedSecurityInfo(toNamespacedPath(folder), FILE_OBJECT, parts, null, null, list, null);
    if (code !== 0) throw new Error(`its access list cannot be set (Windows error ${code})`);
  } finally {
    api.LocalFree(wanted);
  }
}

function securityOf(path: string): { owner: string; accessList: string } {
  const owner: api.Out<api.Pointer> = [null];
  const descriptor: api.Out<api.Pointer> = [null];
  const parts = Part.owner + Part.accessList;
  const code = api.GetNamedSecurityInfo(
    toNamespacedPath(path),
    FILE_OBJECT,
    parts,
    owner,
    null,
    null,
    null,
    descriptor,
  );
  if (code !== 0) throw new Error(`its access list cannot be read (Windows error ${code})`);
  try {
    return { owner: sidText(owner[0]), accessList: accessListOf(descriptor[0]) };
  } finally {
    api.LocalFree(descriptor[0]);
  }
}

/** In SDDL, without the flag that says only that inheritance has been applied. */
function accessListOf(descriptor: api.Pointer | null): string {
  const text = api.resultOf("Reading an access list", (result) =>
    api.FormatSecurityDescriptor(descriptor, SDDL_REVISION, Part.accessList, result, null),
  );
  return takeText(text).replace(/^D:PAI/, "D:P");
}

function ownSid(): string {
  // A TOKEN_USER, whose first field points at the SID that follows it.
  const user = Buffer.allocUnsafeSlow(256).fill(0);
  api.withOwnToken((token) => api.GetTokenInformation(token, TOKEN_USER, user, user.length, Buffer.alloc(4)));
  return sidText(user.readBigUInt64LE());
}

function sidText(sid: api.Pointer | null): string {
  return takeText(api.resultOf("Reading a SID", (result) => api.ConvertSidToStringSid(sid, result)));
}

function takeText(address: api.Pointer): string {
  const text = api.textAt(address);
  api.LocalFree(address);
  return text;
}
