//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// ErrNotInstalled means that a server's program could be neither found nor installed.
var ErrNotInstalled = errors.New("not installed")

// Install installs a kind's program, unless that is already there.
func Install(ctx context.Context, kind Kind) error {
	account, err := serviceAccount()
	if err == nil {
		_, err = products[kind].software.ensure(ctx, account)
	}
	return err
}

// find returns an error if a kind's program is missing.
func find(ctx context.Context, kind Kind) error {
	account, accountErr := serviceAccount()
	cache, cacheErr := cacheDir()
	if err := errors.Join(accountErr, cacheErr); err != nil {
		return err
	}
	w := products[kind].software
	if _, ok := w.find(ctx, cache, account); !ok {
		return fmt.Errorf("%s is missing: install %s and put it on PATH, or let scripts/test do so", w.program, w.source())
	}
	return nil
}

// software says how to find a server's program, and where to get it.
type software struct {
	program string
	version *regexp.Regexp // matches the --version of an acceptable build, and captures the number
	only    string         // if set, the only folders to search, as a glob
	apt     string         // the Debian package, or else
	conda   string         // the conda-forge package, which goes in
	folder  string         // this part of the cache folder
}

type installed struct{ path, version string }

// sibling is the path of another program from the same folder.
func (p installed) sibling(name string) string { return filepath.Join(filepath.Dir(p.path), name) }

const debianPostgresDirs = "/usr/lib/postgresql/*/bin"

func cacheDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/cache/rowlatch", nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "rowlatch"), err
}

// ensure finds the program, and installs it first if necessary.
func (w software) ensure(ctx context.Context, account *syscall.Credential) (installed, error) {
	cache, err := cacheDir()
	if err != nil {
		return installed{}, err
	}
	if p, ok := w.find(ctx, cache, account); ok {
		return p, nil
	}
	if ctx.Err() != nil { // the search was cut short, so the program may well be there
		return installed{}, context.Cause(ctx)
	}
	p, err := w.install(ctx, cache, account)
	if err != nil {
		return p, fmt.Errorf("%s is %w: install %s and put it on PATH (installing it failed: %w)", w.program, ErrNotInstalled, w.source(), err)
	}
	return p, nil
}

func (w software) install(ctx context.Context, cache string, account *syscall.Credential) (installed, error) {
	// Checked first, so that sudo asks for no password on a system without apt-get.
	if _, err := exec.LookPath(w.installer()); err != nil {
		return installed{}, err
	}
	lock, err := lockDir(cache)
	if err != nil {
		return installed{}, err
	}
	defer lock.Close()
	if p, ok := w.find(ctx, cache, account); ok {
		return p, nil // installed by whoever held the lock
	}
	for _, args := range w.installCommands(cache) {
		fmt.Fprintln(os.Stderr, "installing:", strings.Join(args, " "))
		if err := run(exec.CommandContext(ctx, args[0], args[1:]...)); err != nil {
			return installed{}, err
		}
	}
	if p, ok := w.find(ctx, cache, account); ok {
		return p, nil
	}
	return installed{}, fmt.Errorf("it brought no %s that runs and whose version matches `%s`", w.program, w.version)
}

// find runs each candidate as the server's account, which rules out those it cannot reach.
func (w software) find(ctx context.Context, cache string, account *syscall.Credential) (installed, bool) {
	dirs, _ := filepath.Glob(w.only)
	if w.only == "" {
		debian, _ := filepath.Glob(debianPostgresDirs)
		dirs = slices.Concat(filepath.SplitList(os.Getenv("PATH")), debian,
			[]string{"/usr/sbin", filepath.Join(cache, w.folder, "bin")})
	}
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			continue
		}
		cmd := exec.CommandContext(ctx, filepath.Join(dir, w.program), "--version")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: account}
		out, err := cmd.Output()
		if match := w.version.FindSubmatch(out); err == nil && match != nil {
			return installed{path: cmd.Path, version: string(match[1])}, true
		}
	}
	return installed{}, false
}

func (w software) source() string {
	if w.conda != "" {
		return "conda-forge's " + w.conda
	}
	return "Debian's " + w.apt
}

func (w software) installer() string {
	if w.conda != "" {
		return "micromamba"
	}
	return "apt-get"
}

func (w software) installCommands(cache string) [][]string {
	if w.conda != "" {
		return [][]string{{
			"micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
			"--root-prefix", filepath.Join(cache, "micromamba"), "--prefix", filepath.Join(cache, w.folder), w.conda,
		}}
	}
	apt := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"}
	if os.Geteuid() != 0 {
		apt = slices.Insert(apt, 0, "sudo")
	}
	return [][]string{
		slices.Concat(apt, []string{"update"}),
		slices.Concat(apt, []string{"install", "--yes", "--no-install-recommends", w.apt}),
	}
}

// lockDir keeps other installers out of dir until the returned file is closed.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return f, nil
}
