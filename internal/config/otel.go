package config

// OTel is where traces go.
type OTel struct {
	Endpoint string            `toml:"endpoint"`
	Headers  map[string]string `toml:"headers"`
	Logs     bool              `toml:"logs"`
}

func (o OTel) validate() *keyError {
	if o.Endpoint == "" && (o.Logs || len(o.Headers) > 0) {
		return badKey([]string{"otel"}, `needs an endpoint, as in "http://127.0.0.1:4318"`)
	}
	return nil
}
