package server

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"flint.example/flint/internal/auth"
	"flint.example/flint/internal/durable"
	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/session"
	"flint.example/flint/internal/space"
)

// SpacePath is the part of a request that names a space.
type SpacePath struct {
	Space string `path:"id"`
}

// SubscriptionPath is the part of a request that names a subscription.
type SubscriptionPath struct {
	SpacePath
	Topic   string `path:"topic"`
	Session string `path:"session"`
}

// SubscribeBody says where a subscription starts.
type SubscribeBody struct {
	After *int64 `json:"after,omitempty" doc:"Start after this message; by default after the last."`
}

// ClaimBody picks a handoff.
type ClaimBody struct {
	ID       int64  `json:"id,omitempty" doc:"By default the oldest that nobody has."`
	Claimant string `json:"claimant,omitempty" maxLength:"256" doc:"A name to record; by default the user's."`
}

// decoded answers with the result of a call.
func decoded[T any](raw json.RawMessage, err error) (*reply[T], error) {
	var result T
	if err == nil {
		err = json.Unmarshal(raw, &result)
	}
	return ok(result, err)
}

func (s *server) spaceRoutes() {
	route(s, auth.ReadSpaces, huma.Operation{
		Method: http.MethodGet, Path: "/spaces", OperationID: "listSpaces", Summary: "List spaces",
	}, func(ctx context.Context, in *Paging) (*reply[*durable.Page], error) {
		return ok(s.Sessions.Durable.List(ctx, space.Name(""), in.Cursor, in.Limit))
	})

	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodDelete, Path: "/spaces/{id}", OperationID: "deleteSpace", Summary: "Delete a space with its keys, topics and handoffs",
	}, func(ctx context.Context, in *SpacePath) (*struct{}, error) {
		return nil, s.Sessions.Durable.Delete(ctx, space.Name(in.Space))
	})

	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodPost, Path: "/spaces/{id}/publish", OperationID: "publish", Summary: "Add a message to a topic",
	}, func(ctx context.Context, in *struct {
		SpacePath
		Idempotent
		Body space.Publication
	}) (*reply[space.Topic], error) {
		return decoded[space.Topic](s.Sessions.Durable.DoSized(ctx, space.Name(in.Space), len(in.Body.Payload), durable.Once(in.Key, in.Body,
			func(_ context.Context, o *durable.Object) (any, error) { return space.Publish(o, in.Body, nil) })))
	})

	const subscription = "/spaces/{id}/topics/{topic}/subscribers/{session}"
	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodPut, Path: subscription, OperationID: "subscribe", Summary: "Have a topic's messages wake a session",
		Description: "It also needs sessions:write.",
	}, func(ctx context.Context, in *struct {
		SubscriptionPath
		Body *SubscribeBody
	}) (*reply[space.Subscription], error) {
		if err := auth.Require(ctx, auth.WriteSessions); err != nil {
			return nil, err
		}
		return decoded[space.Subscription](s.Sessions.Subscribe(ctx, in.Session, in.Space, in.Topic, optional(in.Body).After))
	})

	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodDelete, Path: subscription, OperationID: "unsubscribe", Summary: "End a subscription",
	}, func(ctx context.Context, in *SubscriptionPath) (*struct{}, error) {
		return nil, s.Sessions.Unsubscribe(ctx, in.Session, in.Space, in.Topic)
	})
	s.handoffRoutes()
}

func (s *server) handoffRoutes() {
	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodPost, Path: "/spaces/{id}/handoffs", OperationID: "offerHandoff", Summary: "Leave work for one claimant", DefaultStatus: http.StatusCreated,
	}, func(ctx context.Context, in *struct {
		SpacePath
		Idempotent
		Body session.NewHandoff
	}) (*reply[space.Handoff], error) {
		return decoded[space.Handoff](s.Sessions.Offer(ctx, in.Space, in.Body, in.Key))
	})

	route(s, auth.WriteSpaces, huma.Operation{
		Method: http.MethodPost, Path: "/spaces/{id}/claim", OperationID: "claimHandoff", Summary: "Take a handoff",
	}, func(ctx context.Context, in *struct {
		SpacePath
		Idempotent
		Body *ClaimBody
	}) (*reply[space.Handoff], error) {
		body := optional(in.Body)
		return decoded[space.Handoff](s.Sessions.Durable.Do(ctx, space.Name(in.Space), durable.Once(in.Key, body, func(_ context.Context, o *durable.Object) (any, error) {
			h, err := space.Claim(o, body.ID, cmp.Or(body.Claimant, auth.From(ctx).User), false)
			if h == nil && err == nil {
				err = problem.New(problem.NotFound, "space %q has no handoff left to claim", in.Space)
			}
			return h, err
		})))
	})

	route(s, auth.ReadSpaces, huma.Operation{
		Method: http.MethodGet, Path: "/spaces/{id}/handoffs/{handoff}/files", OperationID: "exportHandoff", Summary: "Download a handoff's files",
		Responses: map[string]*huma.Response{"200": s.response("A tar archive.", "application/x-tar", reflect.TypeFor[string]())},
	}, func(ctx context.Context, in *struct {
		SpacePath
		ID int64 `path:"handoff"`
	}) (*huma.StreamResponse, error) {
		found, err := decoded[space.Handoff](s.Sessions.Durable.Do(ctx, space.Name(in.Space),
			func(_ context.Context, o *durable.Object) (any, error) { return space.Find(o, in.ID) }))
		return s.sendArchive(ctx, filesType, func(ctx context.Context, w io.Writer) error {
			return s.Sessions.Snapshots.Export(ctx, found.Body.Snapshot, w)
		}), err
	})
}
