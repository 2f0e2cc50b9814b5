package main

import "encoding/json"

type request struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  params `json:"params"`
}

type params struct {
	Name           string                     `json:"name,omitempty"`
	URI            string                     `json:"uri,omitempty"`
	Arguments      json.RawMessage            `json:"arguments,omitempty"`
	RequestState   json.RawMessage            `json:"requestState,omitempty"`
	InputResponses map[string]json.RawMessage `json:"inputResponses,omitempty"`
	Meta           json.RawMessage            `json:"_meta"`
}

type response struct {
	ID     int
	Result result
	Error  struct {
		Code    int
		Message string
		Data    marker
	}
}

type marker struct {
	Refusal struct{ Reason string } `json:"mcpguard/refusal"`
}

// refusal's reason is empty unless mcpguard refused the request.
func (r response) refusal() (reason, text string) {
	reason = r.Result.Meta.Refusal.Reason
	if reason != "" {
		return reason, r.Result.Content[0].Text
	}
	return r.Error.Data.Refusal.Reason, r.Error.Message
}

// result has the fields that the editor reads, of every method.
type result struct {
	ResultType    string
	Capabilities  map[string]json.RawMessage
	Tools         []tool
	Resources     []struct{ URI string }
	Prompts       []struct{ Name string }
	Content       []struct{ Text string }
	RequestState  json.RawMessage
	InputRequests map[string]json.RawMessage
	Meta          marker `json:"_meta"`
}

// items has the params that use each entry of a list.
func (r result) items() (items []params) {
	for _, each := range r.Tools {
		items = append(items, params{Name: each.Name, Arguments: each.sampleArguments()})
	}
	for _, each := range r.Resources {
		items = append(items, params{URI: each.URI})
	}
	for _, each := range r.Prompts {
		items = append(items, params{Name: each.Name})
	}
	return items
}

type tool struct {
	Name        string
	InputSchema struct {
		Properties map[string]struct{ Type string }
	}
}

// sampleArguments fills in each number and string that a tool takes.
func (t tool) sampleArguments() json.RawMessage {
	samples := map[string]json.RawMessage{"number": []byte(`1`), "string": []byte(`"text"`)}
	arguments := map[string]json.RawMessage{}
	for name, property := range t.InputSchema.Properties {
		if sample := samples[property.Type]; sample != nil {
			arguments[name] = sample
		}
	}
	text, _ := json.Marshal(arguments) // the samples are valid JSON
	return text
}
