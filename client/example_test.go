package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client"
)

func Example() {
	type product struct {
		ID    int    `json:"id"`
		Price string `json:"price"`
	}
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	table := map[int]product{1: {1, "9.50"}}

	products, err := client.New(rdb, client.Options[int, product]{
		Tier:   client.Seconds,
		Format: client.JSON[product](),
		Key:    func(id int) string { return fmt.Sprint("product:", id) },
		ID:     func(p product) int { return p.ID },
		Load: func(_ context.Context, ids []int) (found []product, err error) {
			fmt.Println("load", ids) // SELECT id, price FROM products WHERE id IN (…)
			for _, id := range ids {
				if p, exists := table[id]; exists {
					found = append(found, p)
				}
			}
			return found, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(products.GetMany(ctx, []int{1, 2}))
	fmt.Println(products.Get(ctx, 2))

	table[1] = product{1, "8.00"}
	if err := products.Invalidate(ctx, 1, 2); err != nil {
		log.Fatal(err)
	}
	fmt.Println(products.Get(ctx, 1))
}

func ExampleTemplate() {
	stock := client.MustTemplate("stock:{shop|lower}:{sku}")
	fmt.Println(stock.Key("East:1", "50%"))
	// Output: stock:east%3A1:50%25
}
