package oci

// Every name here is known to libseccomp 2.5.3, because a runtime silently skips names that its copy lacks.
// Newer calls fail with ENOSYS, and C libraries then use the older ones.

// The groups that a language can add to the common allow-list.
const (
	// JIT is for engines that compile as they run, such as V8 and JavaScriptCore. They guard generated
	// code with protection keys, and publish it to other threads with a barrier.
	JIT SyscallGroup = "jit"
	// Numeric is for BLAS, OpenMP and tensor libraries. They ask which memory node is near, pin buffers,
	// and synchronise their thread pools with a barrier.
	Numeric SyscallGroup = "numeric"
)

var groupCalls = map[SyscallGroup][]string{
	JIT:     {"membarrier", "pkey_alloc", "pkey_free", "pkey_mprotect"},
	Numeric: {"get_mempolicy", "membarrier", "mlock2", "mlockall", "munlockall"},
}

// essentialCalls are allowed, and cannot be denied: no sandbox would start or be scrubbed without them.
var essentialCalls = []string{
	// The runtime, between loading the filter and starting the agent.
	"close", "close_range", "execve", "fcntl", "fstat", "fstatfs", "getdents64", "getpid", "getppid", "newfstatat",
	"openat", "openat2", "read", "write",
	// Go's runtime and the dynamic loader.
	"brk", "clock_gettime", "epoll_create1", "epoll_ctl", "epoll_pwait", "eventfd2", "exit", "exit_group", "futex",
	"getrandom", "gettid", "madvise", "mmap", "mprotect", "munmap", "nanosleep", "pread64", "restart_syscall",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sched_getaffinity", "sched_yield", "set_tid_address",
	"sigaltstack", "tgkill",
	// The agent starts, watches and ends processes.
	"chdir", "dup3", "getpriority", "ioctl", "ioprio_get", "kill", "pipe2", "ppoll", "prlimit64", "sched_getattr",
	"setpgid", "setsid", "wait4", "waitid",
	// The agent talks to the server and passes descriptors to drivers.
	"accept4", "bind", "connect", "getsockname", "getsockopt", "listen", "recvmsg", "sendmsg", "setsockopt",
	// The agent moves files, and empties folders and IPC tables.
	"fchmod", "fchmodat", "lseek", "mkdirat", "msgctl", "readlinkat", "renameat", "semctl", "shmctl", "statx",
	"unlinkat",
}

// commonCalls are what bash and ordinary Debian programs use, which every sandbox can run.
var commonCalls = []string{
	// Reading and writing open files.
	"copy_file_range", "dup", "fadvise64", "fallocate", "fdatasync", "flock", "fsync", "ftruncate", "preadv",
	"preadv2", "pwrite64", "pwritev", "pwritev2", "readahead", "readv", "sendfile", "splice", "sync",
	"sync_file_range", "syncfs", "tee", "writev",
	// Names and metadata. Without a capability, chown gives nothing away and mknod makes no device.
	"faccessat", "faccessat2", "fchdir", "fchown", "fchownat", "getcwd", "linkat", "mknodat", "renameat2", "statfs",
	"symlinkat", "truncate", "umask", "utimensat",
	// Extended attributes, which cp, tar and ls look at.
	"fgetxattr", "flistxattr", "fremovexattr", "fsetxattr", "getxattr", "lgetxattr", "listxattr", "llistxattr",
	"lremovexattr", "lsetxattr", "removexattr", "setxattr",
	// Memory.
	"memfd_create", "mincore", "mlock", "mremap", "msync", "munlock",
	// Processes and threads.
	"execveat", "getpgid", "getsid", "pidfd_open", "pidfd_send_signal", "rseq", "set_robust_list",
	// Identity. make and posix_spawn set the ids that they already have, and apt drops its own.
	"capget", "capset", "getegid", "geteuid", "getgid", "getgroups", "getresgid", "getresuid", "getuid", "setfsgid",
	"setfsuid", "setgid", "setgroups", "setregid", "setresgid", "setresuid", "setreuid", "setuid",
	// Scheduling and accounting, within the cgroup and the rlimits.
	"getcpu", "getrlimit", "getrusage", "ioprio_set", "sched_get_priority_max", "sched_get_priority_min",
	"sched_getparam", "sched_getscheduler", "sched_rr_get_interval", "sched_setaffinity", "sched_setattr",
	"sched_setparam", "sched_setscheduler", "setpriority", "setrlimit", "sysinfo", "times", "uname",
	// Signals.
	"rt_sigpending", "rt_sigqueueinfo", "rt_sigsuspend", "rt_sigtimedwait", "rt_tgsigqueueinfo", "signalfd4",
	"tkill",
	// Clocks and timers.
	"clock_getres", "clock_nanosleep", "getitimer", "gettimeofday", "setitimer", "timer_create", "timer_delete",
	"timer_getoverrun", "timer_gettime", "timer_settime", "timerfd_create", "timerfd_gettime", "timerfd_settime",
	// Event loops and file watchers.
	"epoll_pwait2", "inotify_add_watch", "inotify_init1", "inotify_rm_watch", "pselect6",
	// Sockets. The empty network namespace is what denies the network.
	"accept", "getpeername", "recvfrom", "recvmmsg", "sendmmsg", "sendto", "shutdown",
	// System V and POSIX IPC, within the sandbox's own namespace.
	"mq_getsetattr", "mq_notify", "mq_open", "mq_timedreceive", "mq_timedsend", "mq_unlink", "msgget", "msgrcv",
	"msgsnd", "semget", "semop", "semtimedop", "shmat", "shmdt", "shmget",
}

// amd64EssentialCalls set up thread-local storage, which ARM64 does without the kernel.
var amd64EssentialCalls = []string{"arch_prctl"}

// amd64Calls are older forms of the calls above, which ARM64 never had.
var amd64Calls = []string{
	"access", "alarm", "chmod", "chown", "creat", "dup2", "epoll_create", "epoll_wait", "eventfd", "fork",
	"futimesat", "getdents", "getpgrp", "inotify_init", "lchown", "link", "lstat", "mkdir", "mknod", "open",
	"pause", "pipe", "poll", "readlink", "rename", "rmdir", "select", "signalfd", "stat", "symlink", "time",
	"unlink", "utime", "utimes", "vfork",
}

// forbiddenCalls fail and are reported. No ordinary program makes them.
var forbiddenCalls = []string{
	// Reaching into another process, such as the agent.
	"pidfd_getfd", "process_vm_readv", "process_vm_writev", "ptrace",
	// Changing or going round the sandbox's view of the filesystem.
	"chroot", "fsconfig", "fsmount", "fsopen", "fspick", "mount", "mount_setattr", "move_mount",
	"open_by_handle_at", "open_tree", "pivot_root", "umount2",
	// A new user namespace would bring a full set of capabilities.
	"setns", "unshare",
	// Replacing, extending or stopping the kernel, and its swap.
	"delete_module", "finit_module", "init_module", "kexec_file_load", "kexec_load", "reboot", "swapoff", "swapon",
	// Large kernel interfaces that exploits favour.
	"bpf", "io_uring_enter", "io_uring_register", "perf_event_open", "userfaultfd",
	// Keyrings, which outlast a call.
	"add_key", "keyctl", "request_key",
}

// probedCalls fail with ENOSYS and are not reported: ordinary runtimes try them, then do without.
var probedCalls = []string{
	// Its flags lie in memory, where a filter cannot see them. C libraries fall back on clone.
	"clone3",
	// libuv falls back on epoll and threads.
	"io_uring_setup",
	// Allocators and BLAS libraries leave placement to the kernel.
	"mbind", "set_mempolicy",
}
