-- Changes a collection's members, or swaps in a whole new one, if its claim still stands.
-- KEYS: the collection, its side key, and the key where a large one was staged.
-- ARGV: the fence, the Redis type, the life in ms of a new collection or "" to change members, the
-- number of members staged, the most allowed, n, n members to remove, then the arguments of SADD
-- or ZADD.
-- Result: "published", "superseded", or "lost" if an eviction took what this builds on or the
-- collection grew too large.
local key, side, staged = KEYS[1], KEYS[2], KEYS[3]
local last = redis.call('GET', side)
local done = HEAD .. ARGV[1] .. '."}'
if last == done then return 'published' end -- this call is a repeat
if not holds(last, claim_head(ARGV[1])) then
  if not last or is_loading(last) then redis.call('UNLINK', key) end
  redis.call('UNLINK', staged)
  return 'superseded'
end

local sorted = ARGV[2] == 'zset'
local function each_chunk(command, first, final)
  for i = first, final, 1000 do
    redis.call(command, key, unpack(ARGV, i, math.min(i + 999, final)))
  end
end

local life = ARGV[3]
if life == '' then
  if redis.call('EXISTS', key) == 0 then return 'lost' end
  life = redis.call('PTTL', side)
elseif redis.call(sorted and 'ZCARD' or 'SCARD', staged) ~= tonumber(ARGV[4]) then
  redis.call('UNLINK', key, staged)
  return 'lost'
end

-- Redis refuses a script for lack of memory only at its first write, so this one comes first.
redis.call('SET', side, done, 'PX', life)
if ARGV[3] ~= '' then
  redis.call('UNLINK', key)
  if ARGV[4] ~= '0' then redis.call('RENAME', staged, key) end
end
local removals = 6 + tonumber(ARGV[6])
each_chunk(sorted and 'ZADD' or 'SADD', removals + 1, #ARGV)
each_chunk(sorted and 'ZREM' or 'SREM', 7, removals)
if redis.call(sorted and 'ZCARD' or 'SCARD', key) > tonumber(ARGV[5]) then
  redis.call('UNLINK', key, side)
  return 'lost'
end
if redis.call('PEXPIRE', key, life) == 0 then redis.call('UNLINK', side) end
return 'published'
