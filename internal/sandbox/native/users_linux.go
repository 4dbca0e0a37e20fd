package native

import (
	"cmp"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// mapLater changes attr so that the agent starts without a copy of this process's page tables, whose
// cost grows with a server's memory. Go makes that copy in order to map a user namespace's ids before
// the exec. The function that it returns maps them after it, and must run before the agent gets its
// configuration. Until then the agent has only its ambient capabilities.
func mapLater(attr *syscall.SysProcAttr) (mapIDs func(pid int) error) {
	users, groups, setgroups := attr.UidMappings[0], attr.GidMappings[0], "deny"
	if attr.GidMappingsEnableSetgroups {
		setgroups = "allow"
	}
	attr.UidMappings, attr.GidMappings = nil, nil
	attr.Cloneflags |= unix.CLONE_VFORK | unix.CLONE_VM
	line := func(m syscall.SysProcIDMap) string { return fmt.Sprintln(m.ContainerID, m.HostID, m.Size) }
	return func(pid int) error {
		write := func(name, text string) error {
			return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, name), []byte(text), 0)
		}
		return cmp.Or(write("uid_map", line(users)), write("setgroups", setgroups), write("gid_map", line(groups)))
	}
}
