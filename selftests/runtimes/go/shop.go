// A net/http server whose handlers each meet one kind of trouble. It prints facts as JSON lines.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type node struct {
	left, right *node
}

var (
	sink     uint64
	index    sync.Mutex
	catalog  *node
	garbage  []*node
	from, to []byte
)

// A leaf without a frame.
//
//go:noinline
func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*31 + uint64(i)
	}
}

//go:noinline
func priceCart() { spin(300000) }

//go:noinline
func renderPage() { spin(200000) }

// Always inlined.
func signReply() { spin(100000) }

// The runtime reads the clock on the thread's own stack.
//
//go:noinline
func watchClock() {
	for i := 0; i < 3000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

// So it makes large objects.
//
//go:noinline
func makeBuffers() {
	for i := 0; i < 4; i++ {
		from = make([]byte, 40000)
	}
}

//go:noinline
func descend(depth int, atBottom func()) byte {
	var frame [256]byte
	frame[depth%len(frame)] = 1
	if depth == 0 {
		atBottom()
	} else {
		frame[1] = descend(depth-1, atBottom)
	}
	return frame[sink%uint64(len(frame))]
}

//go:noinline
func burn(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		priceCart()
		renderPage()
		signReply()
		watchClock()
		makeBuffers()
		callC()
	}
}

// Its stack moves, and it parks.
//
//go:noinline
func checkout(length time.Duration, fails bool) {
	descend(200, func() {
		if fails {
			panic(http.ErrAbortHandler)
		}
		time.Sleep(length)
	})
}

//go:noinline
func rebuildIndex(length time.Duration, locked chan<- bool) {
	index.Lock()
	defer index.Unlock()
	locked <- true
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 100000; i++ {
			sink = sink*31 + uint64(i)
		}
	}
}

//go:noinline
func lookUp() {
	index.Lock()
	sink++
	index.Unlock()
}

//go:noinline
func tree(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

// It allocates so much at once that it owes the collector all of its work.
//
//go:noinline
func loadBatch() {
	debug.SetGCPercent(1)
	for i := 0; i < 2; i++ {
		garbage = make([]*node, 1<<18)
	}
	debug.SetGCPercent(400)
}

// No goroutine is preempted within one copy.
//
//go:noinline
func copySnapshot(begun chan<- bool) {
	begun <- true
	copy(to, from)
}

//go:noinline
func reportMemory() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}

// Runs it on a thread of its own, and gives that thread's id once it has begun.
func aside(work func(chan<- bool)) int {
	begun, tid := make(chan bool, 1), 0
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		tid = syscall.Gettid()
		work(begun)
	}()
	<-begun
	return tid
}

func serve(reply http.ResponseWriter, request *http.Request) {
	number, _ := strconv.Atoi(request.URL.RawQuery)
	length := time.Duration(number) * time.Millisecond
	culprit, start := 0, time.Now()
	switch request.URL.Path {
	case "/work":
		spin(number)
	case "/burn":
		burn(length)
	case "/profile":
		pprof.StartCPUProfile(reply)
		burn(length)
		pprof.StopCPUProfile()
		return
	case "/checkout", "/fail":
		checkout(length, request.URL.Path == "/fail")
	case "/contend":
		culprit = aside(func(locked chan<- bool) { rebuildIndex(length, locked) })
		lookUp()
	case "/fill":
		debug.SetGCPercent(400)
		catalog = tree(number)
		runtime.GC()
	case "/batch":
		loadBatch()
	case "/snapshot":
		from, to = make([]byte, number<<20), make([]byte, number<<20)
		copy(from, to)
		copy(to, from)
	case "/stop":
		culprit = aside(copySnapshot)
		time.Sleep(time.Millisecond)
		reportMemory()
	}
	fmt.Fprintln(reply, time.Since(start).Nanoseconds(), culprit)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("{\"port\": %d, \"ready\": 1}\n", listener.Addr().(*net.TCPAddr).Port)
	http.Serve(listener, http.HandlerFunc(serve))
}
