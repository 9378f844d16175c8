import { powerShell, quoteForPowerShell } from "../windows/system-programs.js";
import { unavailable, type Camera, type Programs } from "./camera.js";

/** A process that does not declare DPI awareness is told scaled sizes, and captures only a corner. */
const PRELUDE = `
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
trap { [Console]::Error.WriteLine($_.Exception.Message); exit 1 }
Add-Type -Namespace Mesh -Name Dpi -MemberDefinition '[DllImport("user32.dll")] public static extern IntPtr SetThreadDpiAwarenessContext(IntPtr context);'
[void][Mesh.Dpi]::SetThreadDpiAwarenessContext([IntPtr](-4))
Add-Type -AssemblyName System.Windows.Forms, System.Drawing
$screens = @([Windows.Forms.Screen]::AllScreens | Sort-Object { -not $_.Primary }, DeviceName)`;

const COUNT = "if ([Environment]::UserInteractive) { $screens.Count } else { 0 }";

const captureScript = (index: number, file: string): string => `
$area = $screens[${index}].Bounds
$bitmap = New-Object Drawing.Bitmap $area.Width, $area.Height
[Drawing.Graphics]::FromImage($bitmap).CopyFromScreen($area.Location, [Drawing.Point]::Empty, $area.Size)
$bitmap.Save(${quoteForPowerShell(file)}, [Drawing.Imaging.ImageFormat]::Png)`;

export function windowsCamera(programs: Programs): Camera {
  const run = (script: string): Promise<string> => {
    const encoded = Buffer.from(`${PRELUDE}\n${script}`, "utf16le").toString("base64");
    return programs.run(powerShell(), ["-NoProfile", "-NonInteractive", "-EncodedCommand", encoded]);
  };
  return {
    // PowerShell is part of Windows, and too slow to start for a quick answer.
    check: () => Promise.resolve(),
    async displays() {
      const length = Number(await run(COUNT));
      if (!(length > 0)) {
        throw unavailable(
          "There is no display: mesh runs outside the desktop session.",
          "Log in at that desktop, and start mesh there with: mesh service install",
        );
      }
      return Array.from({ length }, (_, index) => ({ capture: (file) => run(captureScript(index, file)) }));
    },
  };
}
