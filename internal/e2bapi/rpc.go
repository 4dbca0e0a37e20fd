package e2bapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"flint.example/flint/internal/problem"
	"flint.example/flint/internal/schema"
)

// maxMessage bounds one message of the Connect protocol, such as a piece of input.
const maxMessage = 32 << 20

// envelopeBytes come before the message of a streaming call.
const envelopeBytes = 5

// codec reads the JSON form of envd's protocol buffers into plain structs.
type codec string

func (c codec) Name() string                { return string(c) }
func (codec) Marshal(v any) ([]byte, error) { return json.Marshal(v) }

func (codec) Unmarshal(data []byte, v any) error {
	if schema.Wider(data) {
		return problem.New(problem.TooLarge, "a message has at most %d JSON values", schema.MaxValues)
	}
	return json.Unmarshal(data, v)
}

func rpcOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(codec("json")), connect.WithCodec(codec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxMessage), connect.WithCompression("gzip", nil, nil),
	)
}

type visitKey struct{}

// procedure registers a handler of the Connect protocol, whose context then holds the visit.
func (a *api) procedure(name string, h http.Handler) {
	a.inside(envdPort, http.MethodPost, name, func(w http.ResponseWriter, r *http.Request, v *visit) error {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitKey{}, v)))
		return nil
	})
}

// single registers a procedure that takes one message. The library would read one that is too large to its end.
func (a *api) single(name string, h http.Handler) {
	a.procedure(name, http.MaxBytesHandler(h, maxMessage+envelopeBytes))
}

// call runs the work of a procedure, and converts its error.
func (a *api) call(ctx context.Context, work func(*visit) error) error {
	v := ctx.Value(visitKey{}).(*visit)
	err := v.blame(work(v))
	if _, worded := errors.AsType[*connect.Error](err); err == nil || worded {
		return err
	}
	f := a.explain(err)
	code, ok := map[int]connect.Code{
		http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
		http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
		http.StatusNotFound: connect.CodeNotFound, http.StatusTooManyRequests: connect.CodeResourceExhausted,
		http.StatusInternalServerError: connect.CodeInternal, http.StatusNotImplemented: connect.CodeUnimplemented,
		http.StatusBadGateway: connect.CodeUnavailable, http.StatusServiceUnavailable: connect.CodeUnavailable,
		http.StatusGatewayTimeout: connect.CodeDeadlineExceeded,
	}[f.Code]
	if !ok {
		code = connect.CodeFailedPrecondition
	}
	return connect.NewError(code, errors.New(f.Message))
}

func unary[In, Out any](a *api, name string, do func(context.Context, *visit, *In) (*Out, error)) {
	a.single(name, connect.NewUnaryHandlerSimple(name, func(ctx context.Context, in *In) (out *Out, err error) {
		err = a.call(ctx, func(v *visit) (err error) {
			out, err = do(ctx, v, in)
			return err
		})
		return out, err
	}, rpcOptions()))
}

func streaming[In, Out any](a *api, name string, do func(context.Context, *visit, *In, func(*Out) error) error) {
	a.single(name, connect.NewServerStreamHandlerSimple(name, func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		return a.call(ctx, func(v *visit) error { return do(ctx, v, in, out.Send) })
	}, rpcOptions()))
}
