package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// megabytes sums the fields with this prefix in one of the files that Linux keeps on each process.
func megabytes(file, prefix string, pids ...int) (sum float64) {
	for _, pid := range pids {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // a sum of zero misses its bar
		for line := range strings.Lines(string(text)) {
			var name string
			var kilobytes float64
			if _, err := fmt.Sscan(line, &name, &kilobytes); err == nil && strings.HasPrefix(name, prefix) {
				sum += kilobytes / 1024
			}
		}
	}
	return sum
}

// private is the memory that no other process shares, code included.
func private(pids ...int) float64 { return megabytes("smaps_rollup", "Private_", pids...) }

// peak is the most that each has had in RAM.
func peak(pids ...int) float64 { return megabytes("status", "VmHWM", pids...) }

// written is all that a process has written. Linux counts this one in bytes.
func written(pid int) float64 { return megabytes("io", "wchar", pid) / 1024 }

// processorTime is in milliseconds. Other work on the machine changes it far less than the time that passes.
func processorTime(pids ...int) (sum float64) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			var nanoseconds float64
			text, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(text), &nanoseconds)
			sum += nanoseconds / 1e6
		}
	}
	return sum
}

// pids are those of the processes that the rig has started.
func (r *rig) pids() (pids []int) {
	for _, cmd := range r.started {
		pids = append(pids, cmd.Process.Pid)
	}
	return pids
}

// others are all the processes of the benchmark's namespace but its first, and the benchmark.
func others() (pids []int) {
	folders, _ := os.ReadDir("/proc")
	for _, folder := range folders {
		if pid, _ := strconv.Atoi(folder.Name()); pid > 1 && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}
