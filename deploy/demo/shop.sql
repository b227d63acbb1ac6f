CREATE TABLE products (
  id          INT PRIMARY KEY,
  category_id INT NOT NULL,
  name        VARCHAR(100) NOT NULL,
  price       DECIMAL(10,2) NOT NULL,
  sold        INT NOT NULL DEFAULT 0,
  KEY (category_id)
);

CREATE TABLE orders (
  id          BIGINT PRIMARY KEY,
  user_id     INT NOT NULL,
  merchant_id INT NOT NULL,
  product_id  INT NOT NULL,
  status      ENUM('WAIT_PAY', 'PAID', 'SHIPPED') NOT NULL,
  amount      DECIMAL(10,2) NOT NULL,
  version     INT NOT NULL DEFAULT 1,
  KEY (user_id),
  KEY (merchant_id),
  KEY (product_id)
);

INSERT INTO products VALUES (1, 1, 'Kettle', 199.00, 41), (2, 1, 'Teapot', 35.50, 12), (3, 2, 'Green tea', 8.90, 230);

INSERT INTO orders VALUES
  (1022, 7, 3, 2, 'SHIPPED', 35.50, 3), (1023, 7, 3, 3, 'WAIT_PAY', 8.90, 1), (1024, 7, 3, 1, 'WAIT_PAY', 199.00, 1);
