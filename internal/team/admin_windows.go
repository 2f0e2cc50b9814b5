package team

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// adminFolder is under Program Files, since any user may make a folder in ProgramData.
func adminFolder() string {
	folder, err := windows.KnownFolderPath(windows.FOLDERID_ProgramFiles, 0)
	if err != nil {
		folder = `C:\Program Files`
	}
	return filepath.Join(folder, "mcpguard")
}

// administrators fails unless the administrators or the system own a file or folder.
func administrators(path string) error {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	owner, _, err := descriptor.Owner()
	if err != nil || !owner.IsWellKnown(windows.WinBuiltinAdministratorsSid) && !owner.IsWellKnown(windows.WinLocalSystemSid) {
		return fmt.Errorf("%s must belong to Administrators", path)
	}
	return nil
}
