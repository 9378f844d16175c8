/** The calls of the Windows API for which Node has no counterpart. Each is bound at its first use. */
import { MeshError, messageOf } from "../../base/errors.js";
import { loadKoffi } from "../ffi.js";
import { systemProgram } from "./system-programs.js";

/** A handle, or an address in memory that Windows owns. */
export type Pointer = bigint;
/** Windows writes a result into the one element. */
export type Out<T> = [T | null];

type Argument = Pointer | number | string | Buffer | null | Out<Pointer>;

/** `prototype` is in C. */
function bind<Result = number>(library: string, prototype: string): (...args: Argument[]) => Result {
  let call: ((...args: Argument[]) => Result) | undefined;
  return (...args) => {
    call ??= koffi()
      .load(systemProgram(`${library}.dll`))
      .func(prototype);
    return call(...args);
  };
}

let loaded: ReturnType<typeof loadKoffi> | undefined;

function koffi(): ReturnType<typeof loadKoffi> {
  try {
    return (loaded ??= loadKoffi());
  } catch (error) {
    const cause = messageOf(error).split("\n", 1).join();
    throw new MeshError(
      "unsupported_platform",
      `On Windows mesh needs the package koffi, which did not load: ${cause}`,
      {
        suggestion: "Install mesh again, with its optional dependencies.",
      },
    );
  }
}

export const CloseHandle = bind("kernel32", "int CloseHandle(void *)");
export const LocalFree = bind<unknown>("kernel32", "void *LocalFree(void *)");

export const OpenProcess = bind<Pointer | null>("kernel32", "void *OpenProcess(uint32, int, uint32)");
export const GetProcessTimes = bind("kernel32", "int GetProcessTimes(void *, void *, void *, void *, void *)");
export const WaitForSingleObject = bind("kernel32", "uint32 WaitForSingleObject(void *, uint32)");
export const TerminateProcess = bind("kernel32", "int TerminateProcess(void *, uint32)");

export const CreateToolhelp32Snapshot = bind<Pointer>("kernel32", "void *CreateToolhelp32Snapshot(uint32, uint32)");
export const Process32First = bind("kernel32", "int Process32FirstW(void *, void *)");
export const Process32Next = bind("kernel32", "int Process32NextW(void *, void *)");

export const CreateJobObject = bind<Pointer | null>("kernel32", "void *CreateJobObjectW(void *, str16)");
export const OpenJobObject = bind<Pointer | null>("kernel32", "void *OpenJobObjectW(uint32, int, str16)");
export const AssignProcessToJobObject = bind("kernel32", "int AssignProcessToJobObject(void *, void *)");
export const SetInformationJobObject = bind("kernel32", "int SetInformationJobObject(void *, int, void *, uint32)");
export const QueryInformationJobObject = bind(
  "kernel32",
  "int QueryInformationJobObject(void *, int, void *, uint32, void *)",
);
export const IsProcessInJob = bind("kernel32", "int IsProcessInJob(void *, void *, void *)");
export const TerminateJobObject = bind("kernel32", "int TerminateJobObject(void *, uint32)");

export const GetCurrentProcess = bind<Pointer>("kernel32", "void *GetCurrentProcess()");
const OpenProcessToken = bind("advapi32", "int OpenProcessToken(void *, uint32, _Out_ void **)");
export const GetTokenInformation = bind("advapi32", "int GetTokenInformation(void *, int, void *, uint32, void *)");
export const CreateEnvironmentBlock = bind("userenv", "int CreateEnvironmentBlock(_Out_ void **, void *, int)");
export const DestroyEnvironmentBlock = bind("userenv", "int DestroyEnvironmentBlock(void *)");

export const ConvertSidToStringSid = bind("advapi32", "int ConvertSidToStringSidW(void *, _Out_ void **)");
export const GetNamedSecurityInfo = bind(
  "advapi32",
  "uint32 GetNamedSecurityInfoW(str16, int, uint32, _Out_ void **, void *, void *, void *, _Out_ void **)",
);
export const SetNamedSecurityInfo = bind(
  "advapi32",
  "uint32 SetNamedSecurityInfoW(str16, int, uint32, void *, void *, void *, void *)",
);
export const GetSecurityDescriptorDacl = bind(
  "advapi32",
  "int GetSecurityDescriptorDacl(void *, void *, _Out_ void **, void *)",
);
export const ParseSecurityDescriptor = bind(
  "advapi32",
  "int ConvertStringSecurityDescriptorToSecurityDescriptorW(str16, uint32, _Out_ void **, void *)",
);
export const FormatSecurityDescriptor = bind(
  "advapi32",
  "int ConvertSecurityDescriptorToStringSecurityDescriptorW(void *, uint32, uint32, _Out_ void **, void *)",
);

/** The UTF-16 text at `address`, up to its zero. */
export function textAt(address: Pointer): string {
  return koffi().decode.string16(address);
}

/** For a call that returns its result through an argument, and 0 when it fails. */
export function resultOf(name: string, call: (result: Out<Pointer>) => number): Pointer {
  const result: Out<Pointer> = [null];
  if (!call(result) || result[0] === null) throw new Error(`${name} failed`);
  return result[0];
}

/** TOKEN_QUERY, TOKEN_IMPERSONATE and TOKEN_DUPLICATE. */
const TOKEN_ACCESS = 0x8 | 0x4 | 0x2;

/** Lends the token of the user who runs this process. */
export function withOwnToken<T>(use: (token: Pointer) => T): T {
  const token = resultOf("OpenProcessToken", (result) => OpenProcessToken(GetCurrentProcess(), TOKEN_ACCESS, result));
  try {
    return use(token);
  } finally {
    CloseHandle(token);
  }
}
