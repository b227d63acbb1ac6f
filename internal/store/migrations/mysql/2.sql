CREATE TABLE IF NOT EXISTS `unstale_retired_keyspaces` (
  `model` varchar(100) NOT NULL,
  `fingerprint` varchar(32) NOT NULL,
  `keyspace` longtext,
  `retired_at` datetime(3),
  PRIMARY KEY (`model`,`fingerprint`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_doubt_pages` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `model` varchar(100),
  `job` varchar(191),
  `late` tinyint(1),
  `key_count` bigint,
  `key_names` longtext,
  PRIMARY KEY (`id`),
  KEY `idx_unstale_doubt_pages_model` (`model`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_kept_keys` (
  `model` varchar(100) NOT NULL,
  `key_names` longtext,
  PRIMARY KEY (`model`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
