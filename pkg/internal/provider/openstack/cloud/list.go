package cloud

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// List returns the items of all pages, or none. It starts over when a page is refused, as it is if the last item
// of the one before has just been deleted. So a 404 can only mean that the cloud has no such collection.
func List[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	const tries = 5
	for try := 1; ; try++ {
		var all []T
		err := pager.EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
			items, err := extract(page)
			all = append(all, items...)
			return true, err
		})
		switch {
		case err == nil:
			return all, nil
		case len(all) == 0 || !IsNotFound(err) && Status(err) != http.StatusBadRequest:
			return nil, err
		case try == tries:
			return nil, hint.With(fmt.Errorf("a page after the first was refused %d times: %s", tries, errorIn(err).text), "run the same command")
		}
	}
}
