// A stand-in for the XDG desktop portal. It answers each screenshot with a copy of the picture ARGV[0], saved as
// ARGV[1], and refuses once that picture is gone. Like the real one, it answers only the caller, after the call.
const { Gio, GLib } = imports.gi;

const INTERFACE = `<node><interface name="org.freedesktop.portal.Screenshot"><method name="Screenshot">
  <arg type="s" direction="in"/><arg type="a{sv}" direction="in"/><arg type="o" direction="out"/>
</method></interface></node>`;
const [picture, saved] = ARGV.map((path) => Gio.File.new_for_path(path));

function response() {
  if (!picture.query_exists(null)) return [2, {}];
  picture.copy(saved, Gio.FileCopyFlags.NONE, null, null);
  return [0, { uri: new GLib.Variant("s", saved.get_uri()) }];
}

const portal = Gio.DBusExportedObject.wrapJSObject(INTERFACE, {
  ScreenshotAsync([, options], call) {
    const sender = call.get_sender();
    const request = `/org/freedesktop/portal/desktop/request/${sender.slice(1).replace(".", "_")}/${options.handle_token.unpack()}`;
    call.return_value(new GLib.Variant("(o)", [request]));
    const answer = new GLib.Variant("(ua{sv})", response());
    Gio.DBus.session.emit_signal(sender, request, "org.freedesktop.portal.Request", "Response", answer);
  },
});
portal.export(Gio.DBus.session, "/org/freedesktop/portal/desktop");
Gio.DBus.session.own_name("org.freedesktop.portal.Desktop", 0, () => print("ready"), null);
new GLib.MainLoop(null, false).run();
