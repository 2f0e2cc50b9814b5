package mcp

// Fetches has, for each request that reads data without a tool, the schema of what the guards take as its
// arguments. Its method stands where a tool's name would.
var Fetches = map[string]Value{
	MethodReadResource: {Raw: []byte(`{"properties":{"uri":{}}}`)},
	MethodGetPrompt:    {Raw: []byte(`{"properties":{"name":{}}}`)},
}

// Called returns the name by which a request is guarded and recorded: its tool's, or its method if it is one of Fetches.
func (m *Message) Called() (name string, is bool) {
	if m.Method == MethodCallTool {
		name, _ = m.Params.Get("name").Text()
		return name, true
	}
	_, is = Fetches[m.Method]
	return m.Method, is
}

// Arguments is a call's. Those of a fetch are its params, less what belongs to the protocol.
func (m *Message) Arguments() Value {
	if m.Method == MethodCallTool {
		return m.Params.Get("arguments")
	}
	object := []byte{'{'}
	for _, member := range m.Params.Members {
		if name := member.Name(); name == "_meta" || name == "requestState" || name == "inputResponses" {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = append(append(append(object, member.key.Raw...), ':'), member.Raw...)
	}
	return Value{Raw: append(object, '}')}
}

// Serves returns the fetch that a message lists, watches or completes for, and which is of no use without it.
func (m *Message) Serves() (fetch string) {
	switch m.Method {
	case MethodListResources, MethodListTemplates, MethodSubscribe:
		return MethodReadResource
	case MethodListPrompts:
		return MethodGetPrompt
	case "completion/complete":
		if kind, _ := m.Params.Get("ref").Object().Get("type").Text(); kind == "ref/prompt" {
			return MethodGetPrompt
		}
		return MethodReadResource
	}
	return ""
}
