package testenv

import (
	"io"
	"net"
)

// Forward joins each connection to listener with a new one to the address that upstream gives then.
// It returns the listener's address, and closes the listener when the test ends.
func Forward(t T, listener net.Listener, upstream func() string) string {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			inner, err := net.Dial("tcp", upstream())
			if err != nil {
				_ = outer.Close()
				continue
			}
			go pipe(inner, outer)
			go pipe(outer, inner)
		}
	}()
	return listener.Addr().String()
}

func pipe(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
