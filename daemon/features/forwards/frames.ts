/** On a forward's control stream, and (`state`) on the stream of the client that holds it. */
export const ForwardFrame = { state: 16, ready: 17, arrived: 18, declined: 19 } as const;
export const MAX_CONTROL_BYTES = 1024;

/** For one forward. A link has 1,024 streams in all. */
export const MAX_CONNECTIONS = 256;
