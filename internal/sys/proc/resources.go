package proc

// Resources is a process's limit on open files and its priority, which its children inherit.
type Resources struct {
	Files     uint64 `json:"files"`
	MostFiles uint64 `json:"most_files"` // the hard limit
	Nice      int    `json:"nice"`
}

// Heritage is what a child gets from its editor, in place of what it would inherit from the daemon.
type Heritage struct {
	Umask     int
	Resources *Resources // nil leaves the daemon's
	Terminal  bool       // it stays in this process's group, where Ctrl-C and Ctrl-Z reach it
}
