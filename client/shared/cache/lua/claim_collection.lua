-- Claims a set or sorted set. Its fence is in a side key, which lives as long as the collection
-- does and, once published, says that the collection is whole.
-- KEYS: the collection and its side key. ARGV: nonce, the claim's life, an old value's longest
-- life (both in ms), "1" to leave an absent key alone, and the Redis type.
-- Result: the fence, and "members" if changing single members will do, "whole" if it must be
-- rebuilt, or why it was not claimed.
local key, side = KEYS[1], KEYS[2]
local found, last = redis.call('TYPE', key).ok, redis.call('GET', side)
if found ~= 'none' and found ~= ARGV[5] then
  redis.call('UNLINK', key, side)
  return {'', 'foreign'}
end
if found == 'none' and ARGV[4] == '1' and not (last and is_loading(last)) then
  return {'', 'skipped'}
end

local fence = new_fence(ARGV[1])
local bare = claim_head(fence) .. '"}'
redis.call('PEXPIRE', key, ARGV[3], 'LT')
-- An unfinished claim had members of its own to change; this one voids it, so it takes them all on.
if found ~= 'none' and last and not is_loading(last) and redis.call('PTTL', side) > tonumber(ARGV[2]) then
  redis.call('SET', side, bare, 'KEEPTTL')
  return {fence, 'members'}
end
redis.call('SET', side, bare, 'PX', ARGV[2])
return {fence, 'whole'}
