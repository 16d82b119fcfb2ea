// Package usage reads from Linux what each process has used.
package usage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// The parts of the machine that are metered.
const (
	// Contender is Reprise or the peer.
	Contender = "contender"
	Postgres  = "postgres"
	Pooler    = "pooler"
	Redis     = "redis"
	Temporal  = "temporal"
	Broker    = "broker"
	// Harness is the benchmark itself: the handler and the sender.
	Harness = "harness"
	// Other is everything else, which shows whether the machine was quiet.
	Other = "other"
	Idle  = "idle"
)

// ticksPerSecond is the unit of CPU time in /proc.
const ticksPerSecond = 100

// Use is one part's CPU time, and the peak of its largest process since that started.
// Postgres has no peak, since its processes share most of their memory.
type Use struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakMB     float64 `json:"peak_rss_mb,omitempty"`
}

// Processes lists each part's process IDs.
type Processes map[string][]int

// Servers finds the servers of the stack in dataDir, and this process.
func Servers(dataDir string) (Processes, error) {
	text, err := os.ReadFile(filepath.Join(dataDir, "postgres", "data", "postmaster.pid"))
	if err != nil {
		return nil, err
	}
	first, _, _ := strings.Cut(string(text), "\n")
	postmaster, err := strconv.Atoi(first)
	if err != nil {
		return nil, err
	}
	stats, err := allStats()
	if err != nil {
		return nil, err
	}
	found := Processes{Postgres: {postmaster}, Harness: {os.Getpid()}}
	for pid, stat := range stats {
		if stat.PPID != stats[postmaster].PPID {
			continue
		}
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // a process that has ended is no server
		for part, sign := range map[string]string{Temporal: "embedded-temporal", Broker: "BrokerStartup", Pooler: "pgbouncer"} {
			if strings.Contains(string(command), sign) {
				found[part] = []int{pid}
			}
		}
	}
	if found[Temporal] == nil {
		return nil, errors.New("the stack's Temporal server is not running")
	}
	return found, nil
}

// Reading is what each part has used so far.
type Reading map[string]Use

// Read takes a Reading.
func (p Processes) Read() (Reading, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	machine, err := fs.Stat()
	if err != nil {
		return nil, err
	}
	stats, err := allStats()
	if err != nil {
		return nil, err
	}
	cpu := machine.CPUTotal
	other := cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ + cpu.Steal
	reading := Reading{Idle: {CPUSeconds: cpu.Idle + cpu.Iowait}}
	for part, pids := range p {
		var use Use
		for _, pid := range pids {
			use.CPUSeconds += stats[pid].CPUTime()
			if part == Postgres {
				use.CPUSeconds += childrenTime(stats, pid)
			} else {
				use.PeakMB = max(use.PeakMB, peakMB(fs, pid))
			}
		}
		reading[part] = use
		other -= use.CPUSeconds
	}
	reading[Other] = Use{CPUSeconds: other}
	return reading, nil
}

// Since subtracts an earlier Reading's CPU time.
func (r Reading) Since(earlier Reading) Reading {
	spent := Reading{}
	for part, use := range r {
		spent[part] = Use{CPUSeconds: max(0, use.CPUSeconds-earlier[part].CPUSeconds), PeakMB: use.PeakMB}
	}
	return spent
}

// Serving is the CPU time of the contender and the servers.
func (r Reading) Serving() (seconds float64) {
	for _, part := range []string{Contender, Postgres, Pooler, Redis, Temporal, Broker} {
		seconds += r[part].CPUSeconds
	}
	return seconds
}

// childrenTime includes the children that have ended.
func childrenTime(stats map[int]procfs.ProcStat, parent int) float64 {
	seconds := float64(stats[parent].CUTime+stats[parent].CSTime) / ticksPerSecond
	for _, stat := range stats {
		if stat.PPID == parent {
			seconds += stat.CPUTime()
		}
	}
	return seconds
}

// peakMB is 0 for a process that has ended.
func peakMB(fs procfs.FS, pid int) float64 {
	process, err := fs.Proc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return float64(status.VmHWM) / 1e6
}

func allStats() (map[int]procfs.ProcStat, error) {
	processes, err := procfs.AllProcs()
	stats := map[int]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			stats[process.PID] = stat
		}
	}
	return stats, err
}
