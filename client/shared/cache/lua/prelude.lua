-- Shared by every script.
--
-- An entry, and a side key, start with {"fence":" and a fence of 25 characters: 13 hexadecimal
-- digits of Redis's clock in microseconds, the caller's 11 random ones, and a mark. The mark is
-- "?" while the claim's holder is loading, and "." once it has published. The random part keeps a
-- fence from recurring when the clock steps back.
local HEAD = '{"fence":"'

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local function new_fence(nonce)
  local time = now()
  return string.format('%06x%07x', math.floor(time / 0x10000000), time % 0x10000000) .. nonce
end

local function is_ours(value) return string.sub(value, 1, 10) == HEAD end
local function is_loading(value) return string.byte(value, 35) == 63 end
local function claim_head(fence) return HEAD .. fence .. '?' end
local function holds(value, head) return value and string.sub(value, 1, 35) == head end

-- From Redis 8.4, one command sets many keys with a life, in half the time that a command each takes.
local function can_set_many()
  return #KEYS > 16 and redis.REDIS_VERSION_NUM >= 0x080400 and redis.acl_check_cmd('MSETEX', '1', KEYS[1], '')
end
