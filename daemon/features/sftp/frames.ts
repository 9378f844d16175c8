/** The frames of an SFTP stream. */
export const SftpFrame = {
  /** SFTP's own packets, cut anywhere. */
  data: 0,
  error: 16,
  /** Why a request was refused. Most clients show only a status's number, and never its text. */
  refusal: 17,
  done: 18,
} as const;
