//go:build linux

package main

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tick is the unit of the times in /proc/PID/stat.
const tick = 10 * time.Millisecond

// usage is what a process and all below it have taken.
type usage struct {
	cpu time.Duration
	// memoryBytes is the proportional set size, which counts a shared page once.
	memoryBytes uint64
	// sharedBytes is the part of that which other processes map too.
	sharedBytes uint64
	// anonymousBytes is the memory that no file backs.
	anonymousBytes uint64
}

// usageOf sums over processes of which none is below another.
func usageOf(pids ...int) (usage, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return usage{}, err
	}
	children := map[int][]int{}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], proc.PID)
		}
	}
	var total usage
	for _, pid := range pids {
		if err := total.add(pid); err != nil {
			return usage{}, err
		}
		for queue := children[pid]; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
			_ = total.add(queue[0]) // A child may have just ended.
		}
	}
	return total, nil
}

// add counts one process, with the children that it has waited for.
func (u *usage) add(pid int) error {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	stat, err := proc.Stat()
	if err != nil {
		return err
	}
	memory, err := proc.ProcSMapsRollup()
	if err != nil {
		return err
	}
	cpu, err := cpuTime(pid)
	u.cpu += cpu + time.Duration(stat.CUTime+stat.CSTime)*tick
	u.memoryBytes += memory.Pss
	u.anonymousBytes += memory.Anonymous
	u.sharedBytes += memory.Pss - min(memory.Pss, memory.PrivateClean+memory.PrivateDirty)
	return err
}

// cpuTime reads the clock that clock_getcpuclockid(3) names, which is finer than /proc's ticks.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}
