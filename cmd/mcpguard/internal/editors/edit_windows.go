package editors

import (
	"io/fs"
)

// On Windows the mode shows the read-only attribute.

func mayReplace(string) bool { return true }

func hasOtherNames(fs.FileInfo) bool { return false }
