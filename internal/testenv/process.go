package testenv

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/app/config"
)

// build compiles the program once, with the race detector if the tests have it.
var build = sync.OnceValues(func() (string, error) {
	dir, err := sharedFolder()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "stowage")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	output, err := exec.CommandContext(context.Background(), "go", "build", fmt.Sprint("-race=", race), "-ldflags=-w", "-o", path,
		"-tags=disable_grpc_modules,grpcnotrace", // As the Makefile builds it.
		"github.com/stowage-registry/stowage/cmd/stowage").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build stowage: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of the real program.
func Binary(tb testing.TB) string {
	tb.Helper()
	return Must(build())(tb)
}

// promptExit spares a program that was built with -race the second that it would wait at its end.
const promptExit = "GORACE=atexit_sleep_ms=0"

// Process is a running server.
type Process struct {
	URL     string
	command *exec.Cmd
	output  transcript
	exited  chan struct{}
	exit    error
}

// transcript collects output, and tells when more has come.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	grew chan struct{}
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.grew)
	t.grew = make(chan struct{})
	return t.text.Write(p)
}

func (t *transcript) read() (text string, grew <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String(), t.grew
}

// Serve runs `stowage serve` with only these settings and extra variables, and
// returns once it is ready.
func Serve(tb testing.TB, settings Settings, variables ...string) *Process {
	tb.Helper()
	return ServeProgram(tb, Binary(tb), settings, variables...)
}

// ServeProgram is Serve for another build, such as a ReleaseBinary.
func ServeProgram(tb testing.TB, program string, settings Settings, variables ...string) *Process {
	tb.Helper()
	command := exec.CommandContext(context.Background(), program, "serve")
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + tb.TempDir(), promptExit}, variables...)
	for key, value := range settings {
		command.Env = append(command.Env, config.Variable(key)+"="+value)
	}
	return ServeCommand(tb, command)
}

// ServeCommand is Serve for a command line of the test's own.
func ServeCommand(tb testing.TB, command *exec.Cmd) *Process {
	tb.Helper()
	process := Background(tb, command)
	process.URL = process.Await(tb, `Stowage is ready at (\S+)\n`)[1]
	return process
}

// Background starts a program, and stops it when the test ends.
func Background(tb testing.TB, command *exec.Cmd) *Process {
	tb.Helper()
	p := Must(spawn(command))(tb)
	tb.Cleanup(func() {
		_ = p.Signal(syscall.SIGTERM)
		if strings.Contains(p.Output(), "DATA RACE") {
			tb.Error("the server had a data race")
		}
		if tb.Failed() {
			tb.Logf("output of %s:\n%.20000s", command, p.Output())
		}
	})
	return p
}

func spawn(command *exec.Cmd) (*Process, error) {
	p := &Process{command: command, exited: make(chan struct{}), output: transcript{grew: make(chan struct{})}}
	command.Stdout, command.Stderr = &p.output, &p.output
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exit = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// awaitTimeout turns a hang into a failure. It allows for a program that is first compiled.
const awaitTimeout = 10 * time.Minute

// Await waits for output that matches, and returns its submatches.
func (p *Process) Await(tb testing.TB, pattern string) []string {
	tb.Helper()
	return Must(p.await(pattern))(tb)
}

func (p *Process) await(pattern string) ([]string, error) {
	wanted := regexp.MustCompile(pattern)
	deadline := time.After(awaitTimeout)
	for exited := false; ; {
		text, grew := p.output.read()
		if match := wanted.FindStringSubmatch(text); match != nil {
			return match, nil
		}
		if exited {
			return nil, fmt.Errorf("%s ended (%w) without printing %s:\n%s", p.command, p.exit, pattern, text)
		}
		select {
		case <-grew:
		case <-p.exited:
			exited = true
		case <-deadline:
			return nil, fmt.Errorf("%s has not printed %s:\n%s", p.command, pattern, text)
		}
	}
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	text, _ := p.output.read()
	return text
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal that ends the process, and returns how it exited.
func (p *Process) Signal(signal os.Signal) error {
	_ = p.command.Process.Signal(signal) // It may have exited already.
	return p.Wait()
}

// Wait returns how the process exited.
func (p *Process) Wait() error {
	<-p.exited
	return p.exit
}

// PeakMemory returns the most that the process has had resident, in MiB.
func (p *Process) PeakMemory(tb testing.TB) float64 {
	tb.Helper()
	peak := p.PeakMemorySoFar()
	if peak == 0 {
		Missing(tb, "peak memory is read from Linux's /proc")
	}
	return peak
}

// PeakMemorySoFar is PeakMemory for a process that may just have ended. It is then zero.
func (p *Process) PeakMemorySoFar() float64 { return p.mebibytes("VmHWM") }

// Memory is what is resident now, in MiB. It is zero where PeakMemorySoFar is.
func (p *Process) Memory() float64 { return p.mebibytes("VmRSS") }

func (p *Process) mebibytes(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	match := regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseFloat(string(match[1]), 64) // It has only digits.
	return kibibytes / 1024
}
