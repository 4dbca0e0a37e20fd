package app

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"
	"unicode"

	"flint.example/flint/internal/bom"
	"flint.example/flint/internal/gate"
	"flint.example/flint/internal/mcpclient"
	"flint.example/flint/internal/model"
	"flint.example/flint/internal/model/provider"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/project"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/session/transcript"
)

// Settings are the keys of flint.yaml. Each has a variable too, which wins: maxSteps is FLINT_MAX_STEPS.
type Settings struct {
	Model    string   `yaml:"model"`
	Thinking string   `yaml:"thinking"`
	Sandbox  string   `yaml:"sandbox"`
	Network  []string `yaml:"network"`
	Ask      []string `yaml:"ask"`

	MaxSteps  int           `yaml:"maxSteps"`
	MaxTokens int64         `yaml:"maxTokens"`
	MaxCost   *float64      `yaml:"maxCost"`
	MaxTime   time.Duration `yaml:"maxTime"`

	MemoryMB  int64   `yaml:"memoryMb"`
	Processes int     `yaml:"processes"`
	CPUs      float64 `yaml:"cpus"`
	// MicroVM names the monitor of virtual machines.
	MicroVM string `yaml:"microvm"`
	// VirtualMemoryMB bounds all virtual sandboxes together, and VirtualFilesMB the files of each.
	VirtualMemoryMB int64 `yaml:"virtualMemoryMb"`
	VirtualFilesMB  int64 `yaml:"virtualFilesMb"`

	CloudSettings     `yaml:",inline"`
	IsolationSettings `yaml:",inline"`
	ComputeSettings   `yaml:",inline"`
	LoginSettings     `yaml:",inline"`
	Retention         `yaml:",inline"`
	OperationSettings `yaml:",inline"`
	NodeSettings      `yaml:",inline"`

	Providers  map[string]provider.Settings `yaml:"providers"`
	MCPServers map[string]mcpclient.Server  `yaml:"mcpServers"`
	// Hosts are the names by which a server may be called.
	Hosts []string `yaml:"hosts"`
}

// userSettings returns the path of the user's own flint.yaml, or "" if they have no home.
func userSettings(env *Env) string {
	dir, err := os.UserConfigDir()
	if env.isolated {
		dir = ""
	} else if err == nil {
		dir = filepath.Join(dir, "flint", "flint.yaml")
	}
	return cmp.Or(env.Get("FLINT_CONFIG"), dir)
}

// maxSettingsBytes bounds each file of settings, and each env file.
const maxSettingsBytes = 1 << 20

// LoadSettings reads the user's file, then the project's if there is one, then the variables.
func LoadSettings(c Config) (s Settings, err error) {
	env := c.Env
	if file := userSettings(env); file != "" {
		raw, err := bom.ReadFile(file, maxSettingsBytes)
		if !errors.Is(err, fs.ErrNotExist) || file == env.Get("FLINT_CONFIG") {
			if err := s.read(file, raw, err); err != nil {
				return s, err
			}
		}
	}
	fsys := c.ProjectFS
	if fsys == nil && c.Project != "" {
		fsys = os.DirFS(c.Project)
	}
	if fsys != nil {
		for _, file := range project.SettingsFiles() {
			if raw, err := bom.ReadFS(fsys, file, maxSettingsBytes); !errors.Is(err, fs.ErrNotExist) {
				if err := s.read(file, raw, err); err != nil {
					return s, err
				}
			}
		}
	}
	if err := s.readVariables(env); err != nil {
		return s, err
	}
	if s.Providers == nil {
		s.Providers = map[string]provider.Settings{}
	}
	maps.Copy(s.Providers, c.Providers)
	const maxLimit = 1e9
	for key, limit := range map[string]float64{
		"memoryMb": float64(s.MemoryMB), "processes": float64(s.Processes), "cpus": s.CPUs,
		"virtualMemoryMb": float64(s.VirtualMemoryMB), "virtualFilesMb": float64(s.VirtualFilesMB),
	} {
		if !(limit >= 0 && limit <= maxLimit) {
			return s, problem.New(problem.Invalid, "the setting %s (%s) is out of range: %g", key, variable(key), limit)
		}
	}
	return s, nil
}

// read lays the content of a file over the settings, unless reading it has failed.
func (s *Settings) read(file string, raw []byte, err error) error {
	if err == nil {
		err = decodeYAML(raw, s)
	}
	if err != nil {
		return problem.New(problem.Invalid, "%s: %w", file, err)
	}
	return nil
}

func (s *Settings) readVariables(env *Env) error {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Settings]()) {
		name := variable(field.Tag.Get("yaml"))
		text := strings.TrimSpace(env.Get(name))
		if field.Anonymous || text == "" {
			continue
		}
		switch target := reflect.ValueOf(s).Elem().FieldByIndex(field.Index).Addr().Interface().(type) {
		case *string:
			*target = text
		case *[]string:
			*target = strings.Fields(strings.ReplaceAll(text, ",", " "))
		default:
			if err := decodeYAML([]byte(text), target); err != nil {
				return problem.New(problem.Invalid, "%s: %w", name, err)
			}
		}
	}
	return nil
}

func variable(key string) string {
	name := []rune("FLINT_")
	for _, r := range key {
		if unicode.IsUpper(r) {
			name = append(name, '_')
		}
		name = append(name, unicode.ToUpper(r))
	}
	return string(name)
}

func (s *Settings) defaults() session.NewOptions {
	return session.NewOptions{Sandbox: s.Sandbox, Options: session.Options{
		Manner: transcript.Manner{Model: s.Model, Thinking: model.Thinking(s.Thinking)}, Network: s.Network, Ask: s.Ask,
		Budget: gate.Budget{Steps: s.MaxSteps, Tokens: s.MaxTokens, CostUSD: s.MaxCost, Seconds: gate.Seconds(s.MaxTime)},
	}}
}
