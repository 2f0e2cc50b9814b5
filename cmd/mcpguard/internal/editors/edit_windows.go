package editors

import (
	"io/fs"
	"os"
)

// On Windows the mode shows the read-only attribute, and a new file takes its folder's permissions.

func mayReplace(string) bool { return true }

func hasOtherNames(fs.FileInfo) bool { return false }

func keepOwner(*os.File, fs.FileInfo) {}
