package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/sys/sockets"
)

// forkServer is a booted interpreter that never runs user code, and forks a worker for each call or session.
type forkServer struct {
	*process
	reaper  *reaper
	socket  *net.UnixConn
	printed *pump
	forked  chan *process
}

func startForkServer(in *interpreter) (*forkServer, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	agentEnd := os.NewFile(uintptr(pair[0]), "fork server")
	defer agentEnd.Close()
	defer unix.Close(pair[1])
	var input, output [2]int
	for _, pipe := range [][]int{input[:], output[:]} {
		if err := unix.Pipe2(pipe, unix.O_CLOEXEC); err != nil {
			return nil, err
		}
	}
	defer closeAll([]int{input[0], input[1], output[1]})
	server := &forkServer{reaper: in.reaper, printed: startPump(output[0], in.background.write), forked: make(chan *process, 1)}
	conn, err := net.FileConn(agentEnd)
	if err != nil {
		return nil, err
	}
	server.socket = conn.(*net.UnixConn)
	if server.process, err = in.spawn([]int{input[0], output[1], output[1], pair[1]}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go server.listen()
	return server, nil
}

// listen reads the fork server's reports on its children. If it dies, the agent inherits them, and the reaper reports their exit.
func (s *forkServer) listen() {
	defer s.socket.Close()
	var message [64]byte
	child := 0
	for {
		n, err := s.socket.Read(message[:])
		if err != nil {
			return
		}
		var word string
		var number int
		_, _ = fmt.Sscan(string(message[:n]), &word, &number)
		switch word {
		case "pid":
			child = number
			forked, _ := s.reaper.watch(func() (int, error) { return child, nil })
			s.forked <- forked
		case "status":
			s.reaper.markExited(child, syscall.WaitStatus(number))
		}
	}
}

func (s *forkServer) fork(fds []int) (*process, error) {
	s.signal(syscall.SIGCONT)
	err := sockets.SendDescriptors(s.socket, fds...)
	select {
	case child := <-s.forked:
		return child, nil
	case <-s.exited:
		s.printed.drain()
		return nil, s.exitError()
	case <-time.After(bootTimeout):
		s.signal(syscall.SIGKILL)
		return nil, errors.Join(errors.New("it took too long"), err)
	}
}
