/** What an SSH client must be told to use the bridge. This needs no daemon, and loads nothing else. */

/** The name under which the host key is known, whatever the machine. */
export const HOST_KEY_ALIAS = "mesh-ssh-proxy";
export const HOST_KEY_ALGORITHM = "ssh-ed25519";
/**
 * The same on every machine, and no secret. SSH runs only on a private pipe between two processes of one user, so the
 * key guards nothing. It must never be trusted for a host that is reached over a network.
 */
export const HOST_KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop";
export const KNOWN_HOSTS_LINE = `${HOST_KEY_ALIAS} ${HOST_KEY_ALGORITHM} ${HOST_KEY}`;

export const KEX_ALGORITHMS = ["curve25519-sha256", "curve25519-sha256@libssh.org"] as const;
export const CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"] as const;
export const MACS = ["hmac-sha2-256-etm@openssh.com", "hmac-sha2-256"] as const;

/** Stands for whoever runs mesh on the machine. SSH always sends a name, and its default is the local user's. */
export const DEFAULT_USER = "mesh-default-user";
