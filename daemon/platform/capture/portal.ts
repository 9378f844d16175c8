/**
 * The XDG desktop portal, which is the only way to capture GNOME 49. It drops a request whose caller has left the bus,
 * so `gdbus call` cannot use it. gjs, which GNOME's shell brings with it, stays for the answer.
 */
const SCRIPT = `
const { Gio, GLib } = imports.gi;
const System = imports.system;
const PORTAL = "org.freedesktop.portal.Desktop";

function capture(target) {
  const bus = Gio.DBus.session;
  const loop = new GLib.MainLoop(null, false);
  const sender = bus.get_unique_name().slice(1).replaceAll(".", "_");
  const request = "/org/freedesktop/portal/desktop/request/" + sender + "/mesh";
  let response;
  bus.signal_subscribe(PORTAL, "org.freedesktop.portal.Request", "Response", request, null, 0, (...signal) => {
    response = signal[5].recursiveUnpack();
    loop.quit();
  });
  const options = { handle_token: new GLib.Variant("s", "mesh"), interactive: new GLib.Variant("b", false) };
  bus.call_sync(PORTAL, "/org/freedesktop/portal/desktop", "org.freedesktop.portal.Screenshot", "Screenshot",
    new GLib.Variant("(sa{sv})", ["", options]), null, 0, -1, null);
  loop.run();
  const [code, { uri }] = response;
  if (code !== 0) throw new Error("the desktop refused a screenshot. Allow it in the dialog that appears there");
  // The portal saves among the user's pictures.
  Gio.File.new_for_uri(uri).move(Gio.File.new_for_path(target), Gio.FileCopyFlags.OVERWRITE, null, null);
}

try {
  capture(ARGV[0]);
} catch (error) {
  printerr(error.message);
  System.exit(1);
}`;

export function portalArguments(file: string): string[] {
  return ["-c", SCRIPT, file];
}
