package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
)

const (
	// maxListed bounds a server's tools, resources or prompts, and maxListedBytes its tools' size.
	maxListed, maxListedBytes = 10_000, 64 << 20
	maxEmptyPages             = 100
	maxToolName               = 256
	maxDescription            = 8000
	maxInstructions           = 2000
)

// Tool is one of a server's tools.
type Tool struct {
	Server      string          `json:"server"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"inputSchema,omitempty"`
	Policy      Policy          `json:"policy" enum:"allow,ask,deny"`
	// serve is set for a tool that stands for the server's resources or prompts.
	serve func(context.Context, *mcp.ClientSession, mcp.Meta, json.RawMessage) (*mcp.CallToolResult, error)
}

// FullName is the tool's name for a model and at the gate.
func (t *Tool) FullName() string { return t.Server + Separator + t.Name }

// catalog is what a server offered after so many changes.
type catalog struct {
	changes      int64
	instructions string
	// tools are sorted by name, and have no policy.
	tools []Tool
}

func (c *catalog) find(name string) (Tool, bool) {
	i, found := slices.BinarySearchFunc(c.tools, name, func(t Tool, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return Tool{}, false
	}
	return c.tools[i], true
}

// tools asks the server only if it has reported a change since it was last asked.
func (c *connection) tools(ctx context.Context) (*catalog, error) {
	if known := c.catalog.Load(); known != nil && known.changes == c.changes.Load() {
		return known, nil
	}
	select {
	case c.listing <- struct{}{}:
		defer func() { <-c.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	changes := c.changes.Load()
	if known := c.catalog.Load(); known != nil && known.changes == changes {
		return known, nil
	}
	hello, l := c.session.InitializeResult(), c.link
	offers := hello.Capabilities
	if offers == nil {
		offers = &mcp.ServerCapabilities{}
	}
	byName := map[string]Tool{}
	for _, t := range standIns(offers) {
		t.Server = l.place.name
		byName[t.Name] = t
	}
	// A server that declares nothing may have tools all the same.
	if offers.Tools != nil || len(byName) == 0 {
		listed, err := collect(func(cursor string) (*mcp.ListToolsResult, error) {
			return c.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		}, func(page *mcp.ListToolsResult) ([]*mcp.Tool, string) { return page.Tools, page.NextCursor })
		if err != nil {
			return nil, err
		}
		for _, t := range listed {
			if t == nil || t.Name == "" || len(t.Name) > maxToolName || l.mask(t.Name) != t.Name {
				continue
			}
			schema := l.maskJSON(t.InputSchema)
			if len(schema) == 0 || schema[0] != '{' {
				schema = json.RawMessage(`{"type":"object"}`)
			}
			byName[t.Name] = Tool{Server: l.place.name, Name: t.Name, Description: fmt.Sprintf("%.*s", maxDescription, l.mask(t.Description)), Schema: schema}
		}
	}
	fresh := &catalog{changes: changes, instructions: fmt.Sprintf("%.*s", maxInstructions, l.mask(hello.Instructions))}
	fresh.tools = slices.SortedFunc(maps.Values(byName), func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	c.catalog.Store(fresh)
	return fresh, nil
}

// maskJSON returns a value as JSON without credentials, or nil if it has no such form.
func (l *link) maskJSON(value any) json.RawMessage {
	raw, err := json.Marshal(value)
	if masked := []byte(l.mask(string(raw))); err == nil && json.Valid(masked) {
		return masked
	}
	return nil
}

// collect joins the pages of a list. Each counts as a whole, since the SDK may keep it.
func collect[Page, T any](get func(cursor string) (Page, error), split func(Page) (items []T, next string)) ([]T, error) {
	all, size, values, empty := []T{}, 0, 0, 0
	for cursor := ""; ; {
		page, err := get(cursor)
		if err != nil {
			return nil, err
		}
		raw, _ := json.Marshal(page) // It has been parsed from JSON.
		items, next := split(page)
		if len(items) == 0 {
			empty++
		}
		all, size, values, cursor = append(all, items...), size+len(raw), values+schema.Values(raw), next
		switch {
		case len(all) > maxListed || size > maxListedBytes || values > schema.MaxValues:
			return nil, problem.New(problem.TooLarge, "its list has more than %d entries, %d MiB or %d JSON values", maxListed, maxListedBytes>>20, schema.MaxValues)
		case empty > maxEmptyPages:
			return nil, problem.New(problem.TooLarge, "its list has more than %d empty pages", maxEmptyPages)
		case next == "":
			return all, nil
		}
	}
}

// standIns returns the tools by which a server's resources and prompts come under the same policy
// as its tools. A tool of its own with such a name takes the place of one.
func standIns(offers *mcp.ServerCapabilities) (tools []Tool) {
	none := json.RawMessage(`{"type":"object","properties":{}}`)
	if offers.Resources != nil {
		tools = append(tools,
			Tool{Name: "list_resources", Description: "List this server's resources and their URI templates.", Schema: none, serve: listResources},
			Tool{
				Name: "read_resource", Description: "Read one of this server's resources.", serve: readResource,
				Schema: json.RawMessage(`{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]}`),
			})
	}
	if offers.Prompts != nil {
		tools = append(tools,
			Tool{Name: "list_prompts", Description: "List this server's prompts and their arguments.", Schema: none, serve: listPrompts},
			Tool{
				Name: "get_prompt", Description: "Get the text of one of this server's prompts.", serve: getPrompt,
				Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"},` +
					`"arguments":{"type":"object","additionalProperties":{"type":"string"}}},"required":["name"]}`),
			})
	}
	return tools
}

func listResources(ctx context.Context, s *mcp.ClientSession, _ mcp.Meta, _ json.RawMessage) (*mcp.CallToolResult, error) {
	resources, err := collect(func(cursor string) (*mcp.ListResourcesResult, error) {
		return s.ListResources(ctx, &mcp.ListResourcesParams{Cursor: cursor})
	}, func(page *mcp.ListResourcesResult) ([]*mcp.Resource, string) { return page.Resources, page.NextCursor })
	if err != nil {
		return nil, err
	}
	templates, err := collect(func(cursor string) (*mcp.ListResourceTemplatesResult, error) {
		return s.ListResourceTemplates(ctx, &mcp.ListResourceTemplatesParams{Cursor: cursor})
	}, func(page *mcp.ListResourceTemplatesResult) ([]*mcp.ResourceTemplate, string) {
		return page.ResourceTemplates, page.NextCursor
	})
	if isRefusal(err) { // Templates are optional.
		templates, err = []*mcp.ResourceTemplate{}, nil
	}
	return &mcp.CallToolResult{StructuredContent: map[string]any{"resources": resources, "templates": templates}}, err
}

func readResource(ctx context.Context, s *mcp.ClientSession, meta mcp.Meta, arguments json.RawMessage) (*mcp.CallToolResult, error) {
	var args struct{ URI string }
	if json.Unmarshal(arguments, &args) != nil || args.URI == "" {
		return misuse("uri is required, and is a string")
	}
	read, err := s.ReadResource(ctx, &mcp.ReadResourceParams{Meta: meta, URI: args.URI})
	if err != nil {
		return nil, err
	}
	result := &mcp.CallToolResult{}
	for _, content := range read.Contents {
		result.Content = append(result.Content, &mcp.EmbeddedResource{Resource: content})
	}
	return result, nil
}

func listPrompts(ctx context.Context, s *mcp.ClientSession, _ mcp.Meta, _ json.RawMessage) (*mcp.CallToolResult, error) {
	prompts, err := collect(func(cursor string) (*mcp.ListPromptsResult, error) {
		return s.ListPrompts(ctx, &mcp.ListPromptsParams{Cursor: cursor})
	}, func(page *mcp.ListPromptsResult) ([]*mcp.Prompt, string) { return page.Prompts, page.NextCursor })
	return &mcp.CallToolResult{StructuredContent: map[string]any{"prompts": prompts}}, err
}

func getPrompt(ctx context.Context, s *mcp.ClientSession, meta mcp.Meta, arguments json.RawMessage) (*mcp.CallToolResult, error) {
	var args struct {
		Name      string
		Arguments map[string]string
	}
	if json.Unmarshal(arguments, &args) != nil || args.Name == "" {
		return misuse("name is required, and it and each of the arguments is a string")
	}
	prompt, err := s.GetPrompt(ctx, &mcp.GetPromptParams{Meta: meta, Name: args.Name, Arguments: args.Arguments})
	if err != nil {
		return nil, err
	}
	result := &mcp.CallToolResult{}
	for _, message := range prompt.Messages {
		if message != nil {
			result.Content = append(result.Content, &mcp.TextContent{Text: string(message.Role) + ":"}, message.Content)
		}
	}
	return result, nil
}

// misuse answers wrong arguments as a server's own tool would.
func misuse(text string) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}
