package member

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// lockAddress takes a lock on this worker's place in the group, which the kernel
// frees when the process dies. The name goes into the member's ID. Whoever holds
// the lock later knows that a member with that name is dead, and not merely frozen
// or cut off. It fails while another process has the lock, and outside Linux.
func lockAddress(group, url string) (name string, lock io.Closer, err error) {
	// An abstract socket's name is unique within one network namespace of one boot.
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", nil, err
	}
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return "", nil, err
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{string(boot), namespace, group, url}, "\x00")))
	name = fmt.Sprintf("%x", sum[:8])
	lock, err = net.ListenPacket("unixgram", "@"+marker+"-"+name)
	return name, lock, err
}

// removePredecessors takes this worker's dead processes out of the group, which
// would otherwise wait for their sessions to expire.
func (m *Member) removePredecessors(ctx context.Context, idPrefix string) {
	ctx, cancel := context.WithTimeout(ctx, m.opts.SyncTimeout)
	defer cancel()
	group, err := m.opts.Coordinator.Describe(ctx)
	for _, other := range group.Members {
		if err == nil && strings.HasPrefix(other.ID, idPrefix) {
			m.opts.Log.Info("Removing this worker's last process from the group", "member", other.ID)
			err = m.opts.Coordinator.Remove(ctx, other.ID)
		}
	}
	if err != nil {
		m.opts.Log.Warn("Could not check the group for this worker's last process; if it was killed, its jobs move when its session expires", "cause", err)
	}
}
