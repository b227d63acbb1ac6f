-- Publishes how fresh each model is, by Redis's own clock so that no two clocks are compared.
-- KEYS: the freshness hash. ARGV: pairs of a model and its time in ms, or "" if that is not known.
for i = 1, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
return {}
