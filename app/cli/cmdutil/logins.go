package cmdutil

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stowage-registry/stowage/internal/disk"
	"github.com/stowage-registry/stowage/internal/textfile"
)

// Logins is the file that `stowage login` keeps.
type Logins struct {
	// Current is the URL of the last login.
	Current    string           `json:"current,omitempty"`
	Registries map[string]Login `json:"registries"`
}

// Login is the credential for one registry.
type Login struct {
	User  string `json:"user"`
	Token string `json:"token"`
}

// LoginsFile is empty for a user who has no home.
func (a *App) LoginsFile() string {
	base := a.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(base) {
		if a.Getenv("HOME") == "" {
			return ""
		}
		base = filepath.Join(a.Getenv("HOME"), ".config")
	}
	return filepath.Join(base, "stowage", "credentials.json")
}

// Logins is empty if there is no such file.
func (a *App) Logins() (logins Logins, err error) {
	text, err := textfile.Read(a.LoginsFile())
	if err == nil {
		err = json.Unmarshal(text, &logins)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Logins{}, fmt.Errorf("the logins in %s cannot be read, so mend or delete that file: %w", a.LoginsFile(), err)
	}
	if logins.Registries == nil {
		logins.Registries = map[string]Login{}
	}
	return logins, nil
}

// EditLogins saves the file so that only its owner can read it.
func (a *App) EditLogins(edit func(*Logins)) error {
	if a.LoginsFile() == "" {
		return errors.New("there is no home directory to keep a login in: set XDG_CONFIG_HOME")
	}
	logins, err := a.Logins()
	if err != nil {
		return err
	}
	edit(&logins)
	if _, found := logins.Registries[logins.Current]; !found {
		logins.Current = ""
	}
	text, err := json.MarshalIndent(logins, "", "  ")
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(a.LoginsFile()), 0o700)); err != nil {
		return err
	}
	return disk.WriteFile(a.LoginsFile(), append(text, '\n'))
}
