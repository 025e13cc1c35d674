package worker

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/rowlatch/rowlatch/harness/faults/history"
)

// patience is how long drivers get to finish closing connections in the background.
const patience = 30 * time.Second

// Main runs the worker and exits, if this process is one. Call it first in main or TestMain.
func Main() {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it logs every broken connection
	text := os.Getenv(EnvVar)
	if text == "" {
		return
	}
	p := &process{out: json.NewEncoder(os.Stdout)}
	if err := json.Unmarshal([]byte(text), &p.Config); err != nil {
		log.Fatal(err)
	}
	if err := p.run(); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type process struct {
	Config
	pool
	lockers
	callbacks callbacks

	ids      atomic.Int64
	stall    atomic.Pointer[stall]
	pace     atomic.Pointer[Command] // Relax, or what it ends
	working  sync.RWMutex            // clients share it during their calls
	stopping atomic.Bool

	outMu sync.Mutex
	out   *json.Encoder
}

type stall struct {
	since   history.Time
	resumed chan struct{}
}

func (p *process) run() (err error) {
	if p.pool, err = openPool(p.Config); err != nil {
		return err
	}
	if p.Callbacks {
		p.db = p.db.Observe(&p.callbacks)
	}
	if err := p.openLockers(); err != nil {
		return err
	}
	relax := Relax
	p.pace.Store(&relax)
	var clients sync.WaitGroup
	for i, name := range p.Workloads {
		w, err := open(Workloads[name])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		phase := p.Period * time.Duration(i) / time.Duration(len(p.Workloads))
		db := p.db
		if w.Grouped {
			db = db.Grouped().Observe(groupSizes{})
		}
		for n := range w.Clients {
			c := &client{process: p, workload: w, db: db, rand: rand.New(rand.NewPCG(p.Seed, uint64(p.Serial<<16|i<<8|n)))}
			c.took = map[history.Kind]time.Duration{}
			clients.Go(func() { c.loop(phase) })
		}
	}
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		switch command := Command(in.Text()); command {
		case Stall:
			p.stall.Store(&stall{since: history.Now(), resumed: make(chan struct{})})
		case Resume:
			close(p.stall.Swap(nil).resumed)
		case Hurry, CutClose, GiveUp, Relax:
			p.pace.Store(&command)
		case Panic, Calm:
			p.setPanics(command == Panic)
		case Rest:
			p.working.Lock()
			p.emit(Event{Idle: true})
		case Work:
			p.working.Unlock()
		case Stop:
			p.stopping.Store(true)
			clients.Wait()
			p.emit(Event{Idle: true})
		case Exit:
			return p.close()
		}
	}
	return errors.New("the supervisor is gone")
}

// close fails if a connection or a goroutine outlives the lockers and the pool, or if they leave
// a setting changed or a lock of Also held.
func (p *process) close() error {
	p.closeLockers()
	deadline := time.Now().Add(patience)
	for p.inUse() > 0 {
		if time.Now().After(deadline) {
			return fmt.Errorf("%d connections were never returned to the pool", p.inUse())
		}
		time.Sleep(10 * time.Millisecond)
	}
	if n := p.callbacks.alsoHeld.Load(); n != 0 {
		return fmt.Errorf("%d more locks were taken through Also than released", n)
	}
	if err := p.checkSettings(); err != nil {
		return err
	}
	p.closePool()
	for {
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// emit returns once the event is in the pipe, where it survives the death of this process.
func (p *process) emit(e Event) {
	p.outMu.Lock()
	defer p.outMu.Unlock()
	if err := p.out.Encode(e); err != nil {
		log.Fatal(err)
	}
}
