-- Tells how far a model's cache is behind MySQL, by the clock that its freshness was written by.
-- KEYS: the freshness hash. ARGV: the model.
-- Result: the lag in ms, which is negative if it is not known.
local fresh = tonumber(redis.call('HGET', KEYS[1], ARGV[1]))
return fresh and math.ceil(now() / 1000) - fresh or -1
