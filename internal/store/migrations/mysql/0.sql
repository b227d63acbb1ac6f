CREATE TABLE IF NOT EXISTS `unstale_migrations` (
  `version` bigint NOT NULL,
  `applied_at` datetime(3),
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
