package config

// Sandbox confines a server's process. References are not filled.
type Sandbox struct {
	Read    []string            `toml:"read"`
	Write   []string            `toml:"write"`
	Hosts   []string            `toml:"hosts"`
	Broker  map[string][]string `toml:"broker"` // by secret, the only hosts that get its real value
	Partial bool                `toml:"partial"`
}

func (s *Server) validateSandbox(path []string) *keyError {
	if s.Sandbox != nil && s.Remote() {
		return badKey(at(path, "sandbox"), "confines a process, and a server with a url has none; remove it")
	}
	return nil
}
