/** The daemon's time-outs, in milliseconds. Tests shorten them, so read each where it is used, not at import. */
export const TIMEOUTS = {
  // Links
  /** Between pings on a link. */
  heartbeat: 3000,
  /** After the interval. Outlasts a dozen lost pings and a change of network, and still shows a pulled cable within 15 s. */
  linkSilence: 9000,
  /** Short, because other links to the peer are refused while a hello is pending. */
  helloReply: 4000,
  /** A known key that connects must say hello within this. */
  helloArrival: 10_000,
  /** How long an unknown key may stay connected: enough to redeem a code and then say hello. */
  stranger: 8000,
  /** How long the warning of a copied identity outlasts the last sign of it. */
  duplicateIdentityWarning: 10_000,
  /** The longest wait between dials of an offline peer. */
  longestRedial: 30_000,
  /** A link younger than this may have crossed another that was being made at the same time. */
  crossedLinks: 5000,
  /** A worker that has no link to a next one tries twice as many after this. */
  ringStep: 2000,
  /** For a member to say which machines are online. A listing waits for it. */
  sightings: 1500,
  /** For a peer to store a roster change. */
  rosterPush: 2000,
  /** For a peer to send a whole roster. */
  rosterPull: 30_000,
  /** An ephemeral machine that has been away this long is removed. */
  ephemeralAway: 3_600_000,
  /** Leaves the CLI room to refuse an offline machine within 3 s. */
  reach: 2200,
  /** The longest that a request waits for a link that shows signs of forming. */
  linkForming: 10_000,
  /** To reach the machine that issued a code. */
  redeemDial: 12_000,
  /** How long a target holds a stream whose link is lost: a night's sleep, and the day after. */
  detachedStream: 24 * 3_600_000,
  /** After a failure, how long a host or relay is left untried. */
  laneRetry: 30_000,
  /** How long the fleet's relays must all be down before the public ones are used. It outlasts a restart. */
  relayFallback: 10_000,
  /** How long a public relay stays connected for one dial, which resends four times in that while. */
  publicRelaySearch: 8000,
  /** Between look-ups of the name of the relay that is served here. */
  relayLookup: 60_000,
  /** For a relay's client to prove its key. */
  relayAuthentication: 10_000,

  // Requests
  /** For a request's head and its JSON body. Node applies its own deadlines only to sockets that it listens for. */
  request: 20_000,
  /** For a peer to accept a stream. */
  upgrade: 30_000,
  /** Longer than any wait that a route lets its caller ask for. */
  answer: 75_000,
  /** To read and drop the body of a refused request. */
  unreadBody: 5000,
  /** For a machine's status, before the last known one is given. */
  status: 5000,
  /** For one machine's part of the list of all terminals. */
  terminalList: 5000,

  // Work
  /** For the first frame of a command's stream. */
  execStart: 30_000,
  /** How long past its own time-out a target may take to report it. */
  execOverdue: 4000,
  /** For one search of a log, which then says where to go on. */
  logSearch: 15_000,
  /** Between the polite signal and the forceful one: time to save a checkpoint. */
  jobCancelGrace: 5000,
  /** For the far end of a forward to confirm it. */
  forwardReady: 10_000,
  /** Longer than the caller may take to reach its destination. */
  forwardClaim: 25_000,
  /** For a forward's TCP connection. */
  forwardConnect: 10_000,
  /** Between tries to open a kept forward whose machine is away, or whose port is busy. */
  keptForwardRetry: 1000,
  /** The same when its machine refuses it, since each refusal goes into that machine's audit trail. */
  keptForwardRefused: 60_000,
  /** For the first frame of a transfer's stream. */
  transferStart: 30_000,
  /** For one end of a transfer to connect to the other, before the bytes go through the caller instead. */
  transferConnect: 5000,
  /** The receiver reports five times a second. */
  transferSilence: 60_000,
  /** For one page of a search. It is under the time after which MCP clients give up. */
  search: 30_000,
  /** For a file that an SFTP client has written to reach a slow disk. */
  sftpSync: 600_000,
  /** For a provider to accept a message during a turn. */
  helperSteer: 10_000,
  /** The period over which calls to helpers are counted. */
  helperRateWindow: 60_000,

  // This machine
  /** Between checks that the state folder is still this daemon's. */
  lockCheck: 2000,
  /** For one call on a path that a caller named. */
  diskCall: 20_000,
  /** A cold driver takes a few seconds. */
  nvidiaSmi: 10_000,
  /** For one run of a capture program. */
  screenCapture: 10_000,
  /** For a job's or a terminal's supervisor to report. */
  supervisorStart: 20_000,
  /** For a machine to come back from a restart. */
  restart: 90_000,
  /** For a new build's daemon to be healthy and linked, before the old one is started again. */
  upgradeTrial: 60_000,
  /** How long it must then stay so, which catches a daemon that dies at its first heartbeat. */
  upgradeSteady: 4000,
  /** For the link that `mesh ui` prints to be opened. A browser can be slow to start. */
  pageLink: 120_000,
  /** How long the page is served after its last tab closes. */
  pageIdle: 30 * 60_000,
  /** A port that is busy at boot is often free soon after. */
  relayRestart: 5000,
};

// For a test whose daemon runs in a process of its own.
Object.assign(TIMEOUTS, JSON.parse(process.env.MESH_TEST_TIMEOUTS ?? "{}"));
