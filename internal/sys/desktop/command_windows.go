package desktop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// Windows shows a toast only for a registered application, so this one goes by PowerShell's id.
const script = `$m = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; ` +
	`$xml = $m::GetTemplateContent('ToastText02'); ` +
	`$texts = $xml.GetElementsByTagName('text'); ` +
	`$null = $texts.Item(0).AppendChild($xml.CreateTextNode($env:MCPGUARD_TITLE)); ` +
	`$null = $texts.Item(1).AppendChild($xml.CreateTextNode($env:MCPGUARD_BODY)); ` +
	`$m::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe')` +
	`.Show([Windows.UI.Notifications.ToastNotification]::new($xml))`

// command gives the texts to a fixed script as variables, so that they are never PowerShell or XML.
func command(ctx context.Context, title, body string) *exec.Cmd {
	system, err := windows.GetSystemDirectory()
	cmd := exec.CommandContext(ctx, filepath.Join(system, `WindowsPowerShell\v1.0\powershell.exe`),
		"-NoProfile", "-NonInteractive", "-Command", script)
	if err != nil {
		cmd.Err = err
	}
	cmd.Env = append(os.Environ(), "SystemRoot="+filepath.Dir(system), "MCPGUARD_TITLE="+title, "MCPGUARD_BODY="+body)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	return cmd
}
